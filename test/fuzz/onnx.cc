// Our reader of ONNX files, on any bytes.
#include "models/scan.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  pinring::onnx::scan({data, size});
  return 0;
}
