#pragma once

#include "core/parking.h"

namespace pinring {

// Queues stream memory operations, any number of them. The caller keeps the words alive. Any thread; never blocks.
void enqueueWords(Stream&, const std::vector<Word>&, const std::shared_ptr<Owner>&);

}  // namespace pinring
