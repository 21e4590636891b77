#pragma once

#include <napi.h>

namespace pinring {

// For tests. Defines nothing unless the inspector is on.
void defineInspect(Napi::Object);

}  // namespace pinring
