#pragma once

#include <cstddef>
#include <functional>

namespace pinring::images {

// Calls work(0) on this thread and the rest up to `count` on others, and returns when all have. It throws what they do.
void inParallel(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace pinring::images
