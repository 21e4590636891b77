#include "cpu/guard.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdint>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define PINRING_SANITIZED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define PINRING_SANITIZED 1
#endif
#endif

namespace pinring::cpu {
namespace {

#ifdef PINRING_SANITIZED
constexpr bool kSanitized = true;  // its own report of a bad address says more
#else
constexpr bool kSanitized = false;
#endif
constexpr std::size_t kSignalStackBytes = 256 << 10;

struct Guard {
  void* context = nullptr;
  const char* cudaName = nullptr;
  char message[512];
};

// Not thread_local, whose first use on one of the runtime's threads would allocate inside a signal handler.
pthread_key_t guardKey;
struct sigaction earlierActions[NSIG];

// A GPU does not trap on integer division: it gives all ones, and goes on.
bool skipDivision([[maybe_unused]] void* context) {
#if defined(__x86_64__)
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const auto* code = reinterpret_cast<const std::uint8_t*>(registers[REG_RIP]);
  while (*code == 0x64 || *code == 0x66 || *code == 0x67 || (*code & 0xf0) == 0x40) ++code;  // prefixes
  const unsigned opcode = *code++;
  if (opcode != 0xf6 && opcode != 0xf7) return false;
  const unsigned mode = *code >> 6;
  unsigned base = *code++ & 7;
  if (mode != 3 && base == 4) base = *code++ & 7;
  code += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
  registers[REG_RIP] = reinterpret_cast<greg_t>(code);
  const greg_t ones = opcode == 0xf6 ? 0xffff : -1;
  registers[REG_RAX] |= ones;
  if (opcode == 0xf7) registers[REG_RDX] = ones;
  return true;
#else
  return false;
#endif
}

void passOn(int number, siginfo_t* info, void* context) {
  const struct sigaction& earlier = earlierActions[number];
  if (earlier.sa_handler == SIG_IGN && info->si_code <= 0) return;
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
    signal(number, SIG_DFL);
    raise(number);
    return;
  }
  if (earlier.sa_flags & SA_RESETHAND) signal(number, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &earlier.sa_mask, nullptr);
  if (earlier.sa_flags & SA_SIGINFO) return earlier.sa_sigaction(number, info, context);
  earlier.sa_handler(number);
}

void onSignal(int number, siginfo_t* info, void* context) {
  const bool sent = info->si_code <= 0;
  if (sent || !pthread_getspecific(guardKey)) return passOn(number, info, context);
  if (number == SIGFPE && skipDivision(context)) return;
  pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask, nullptr);
  if (number == SIGSEGV || number == SIGBUS) {
    abandon("CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal or misaligned address was used, or a kernel's stack overflowed");
  }
  abandon("CUDA_ERROR_ILLEGAL_INSTRUCTION", "a kernel ran an illegal instruction");
}

void install() {
  pthread_key_create(&guardKey, nullptr);
  struct sigaction action = {};
  action.sa_sigaction = onSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) {
    if (kSanitized && number != SIGFPE) continue;
    sigaction(number, nullptr, &earlierActions[number]);
    sigaction(number, &action, nullptr);
  }
}

}  // namespace

GuardedThread::GuardedThread() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, install);
  if (kSanitized) return;
  void* memory = mmap(nullptr, kSignalStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;  // only a stack overflow needs it
  stack_t stack = {};
  stack.ss_sp = signalStack_ = memory;
  stack.ss_size = kSignalStackBytes;
  sigaltstack(&stack, nullptr);
}

GuardedThread::~GuardedThread() {
  if (!signalStack_) return;
  stack_t stack = {};
  stack.ss_flags = SS_DISABLE;
  sigaltstack(&stack, nullptr);
  munmap(signalStack_, kSignalStackBytes);
}

Outcome guarded(void (*function)(void*), void* argument) {
  Guard guard;
  pthread_setspecific(guardKey, &guard);
  pinringCall(&guard.context, nullptr, function, argument);
  pthread_setspecific(guardKey, nullptr);
  if (!guard.cudaName) return {};
  return Fault{guard.cudaName, guard.message};
}

PINRING_SWITCHES void abandon(const char* cudaName, const char* message) {
  auto* guard = static_cast<Guard*>(pthread_getspecific(guardKey));
  guard->cudaName = cudaName;
  std::size_t length = 0;
  for (; message[length] && length + 1 < sizeof guard->message; ++length) guard->message[length] = message[length];
  guard->message[length] = 0;
  void* unused;
  pinringSwitch(&unused, guard->context);
}

}  // namespace pinring::cpu
