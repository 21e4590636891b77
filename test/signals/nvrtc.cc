// Stands in for an NVRTC that is linked otherwise than NVIDIA's are. Asking its version takes both signals.
#include <signal.h>
#include <unistd.h>

static void leave(int) { _exit(0); }

extern "C" {
int nvrtcVersion(int* major, int* minor) {
  struct sigaction action = {};
  action.sa_handler = leave;
  sigaction(SIGINT, &action, nullptr);
  signal(SIGTERM, leave);
  *major = *minor = 1;
  return 0;
}

#define NOTHING(name) \
  int nvrtc##name() { return 0; }
NOTHING(GetErrorString)
NOTHING(GetNumSupportedArchs)
NOTHING(GetSupportedArchs)
NOTHING(CreateProgram)
NOTHING(DestroyProgram)
NOTHING(AddNameExpression)
NOTHING(GetLoweredName)
NOTHING(CompileProgram)
NOTHING(GetProgramLogSize)
NOTHING(GetProgramLog)
NOTHING(GetCUBINSize)
NOTHING(GetCUBIN)
NOTHING(GetPTXSize)
NOTHING(GetPTX)
}
