#include "media/parallel.h"

#include <future>
#include <vector>

#include "core/threads.h"
#include "idle_threads.h"

namespace pinring::images {
namespace {

IdleThreads& decoders = *new IdleThreads(spawn, "pinring jpeg", std::chrono::milliseconds(200));

}  // namespace

void inParallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  // They use the caller's frame, so this waits for them even when it throws.
  struct Started : std::vector<std::shared_future<void>> {
    ~Started() {
      for (auto& result : *this) result.wait();
    }
  } started;
  started.reserve(count);
  for (std::size_t i = 1; i < count; i++) {
    auto task = std::make_shared<std::packaged_task<void()>>([&work, i] { work(i); });
    auto result = task->get_future();
    decoders.run([task] { (*task)(); });
    started.push_back(std::move(result));
  }
  work(0);
  for (auto& result : started) result.get();
}

}  // namespace pinring::images
