#include "cpu/machine.h"

#include <sched.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>

namespace pinring::cpu {
namespace {

// Empty if the file cannot be read.
std::string readStart(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  char text[4096];
  return file ? std::string(text, std::fread(text, 1, sizeof text, file.get())) : std::string();
}

std::string restOfLine(const std::string& text, const std::string& marker) {
  const std::size_t at = text.find(marker);
  if (at == std::string::npos) return {};
  const std::size_t begin = at + marker.size();
  return text.substr(begin, text.find('\n', begin) - begin);
}

// Visits a control file of this process's cgroup and of each ancestor, since any of them may hold the limit.
template <class Visit>
void forEachLimit(const std::string& root, const char* marker, const char* file, Visit visit) {
  std::string group = restOfLine(readStart("/proc/self/cgroup"), marker);
  for (;;) {
    visit(readStart(root + group + "/" + file));
    const std::size_t slash = group.rfind('/');
    if (slash == std::string::npos) return;
    group.resize(slash);
  }
}

unsigned countCores() {
  cpu_set_t set;
  long cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN);
  forEachLimit("/sys/fs/cgroup", "0::", "cpu.max", [&](const std::string& text) {
    long quota = 0, period = 0;
    if (std::sscanf(text.c_str(), "%ld %ld", &quota, &period) == 2 && period > 0) {
      cores = std::min(cores, (quota + period - 1) / period);
    }
  });
  return static_cast<unsigned>(std::max(cores, 1L));
}

}  // namespace

std::string processorName() {
  const std::string name = restOfLine(readStart("/proc/cpuinfo"), "model name\t: ");
  return name.empty() ? "CPU" : name;
}

unsigned coreCount() {
  static const unsigned cores = countCores();
  return cores;
}

std::uint64_t memoryBytes() {
  std::uint64_t bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const auto lower = [&](const std::string& text) {
    if (const std::uint64_t limit = std::strtoull(text.c_str(), nullptr, 10)) bytes = std::min(bytes, limit);
  };
  forEachLimit("/sys/fs/cgroup", "0::", "memory.max", lower);
  forEachLimit("/sys/fs/cgroup/memory", ":memory:", "memory.limit_in_bytes", lower);
  return bytes;
}

std::int64_t nowNs() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * std::int64_t{1'000'000'000} + now.tv_nsec;
}

}  // namespace pinring::cpu
