// What a service needs to work with a child process: memory that both can map, and a tie to the parent's life.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "bindings/env_state.h"

namespace pinring {
namespace {

Error sharingFailed(int number) {
  return {code::kOutOfMemory, std::string("Could not make memory for a service's calls: ") + std::strerror(number) +
                                  ". Check the limits on memory, open files and file size (`ulimit -a`)."};
}

int descriptorOf(Napi::Value value) { return static_cast<int>(sizeOf(value)); }

// Unlike a file in /dev/shm, it has no name to leave behind, and a container does not limit it to 64 MiB.
Napi::Value createMemoryFile(EnvState& thread, Info info) {
  auto bytes = static_cast<off_t>(sizeOf(info[0]));
  int file = memfd_create("pinring-service", MFD_CLOEXEC);
  if (file < 0) throw sharingFailed(errno);
  if (ftruncate(file, bytes) != 0) {
    int number = errno;
    close(file);
    throw sharingFailed(number);
  }
  return Napi::Number::New(thread.env, file);
}

// The mapping lasts until its ArrayBuffer is collected.
Napi::Value mapMemoryFile(EnvState& thread, Info info) {
  std::size_t bytes = sizeOf(info[2]);
  auto offset = static_cast<off_t>(sizeOf(info[1]));
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptorOf(info[0]), offset);
  if (data == MAP_FAILED) throw sharingFailed(errno);
  return Napi::ArrayBuffer::New(thread.env, data, bytes, [bytes](Napi::Env, void* mapped) { munmap(mapped, bytes); });
}

// Where the kernel refuses, the memory stays until the file is closed and unmapped.
Napi::Value clearMemoryFile(EnvState&, Info info) {
  auto offset = static_cast<off_t>(sizeOf(info[1])), bytes = static_cast<off_t>(sizeOf(info[2]));
  fallocate(descriptorOf(info[0]), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
  return {};
}

// In a worker, Node warns when node:fs closes a file that it did not open.
Napi::Value closeMemoryFile(EnvState&, Info info) {
  close(descriptorOf(info[0]));
  return {};
}

// The kernel does the killing, so it works however stuck this process is.
Napi::Value endWithParent(EnvState&, Info) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return {};
}

// Ctrl-C must reach only the application, which may want its last calls answered. A new session would do that too, but
// Linux schedules each session as a group, and a thread that yields its core gives it to no thread of another group.
Napi::Value leaveProcessGroup(EnvState&, Info) {
  std::signal(SIGTTOU, SIG_IGN);  // or writing to the terminal could stop this process
  setpgid(0, 0);
  return {};
}

}  // namespace

void defineProcesses(Napi::Object exports) {
  define(exports, "createMemoryFile", createMemoryFile);
  define(exports, "mapMemoryFile", mapMemoryFile);
  define(exports, "clearMemoryFile", clearMemoryFile);
  define(exports, "closeMemoryFile", closeMemoryFile);
  define(exports, "endWithParent", endWithParent);
  define(exports, "leaveProcessGroup", leaveProcessGroup);
}

}  // namespace pinring
