// The baseline for the CPU device: y = a * x + y in plain C++. As with a kernel, each pass ends before the next begins.
#include <atomic>
#include <set>
#include <thread>

#include "peer.h"

using namespace peer;

namespace {

constexpr float kScale = 0.75f;

// Not inlined, so that the compiler cannot merge passes.
[[gnu::noinline]] void saxpy(float a, const float* __restrict x, float* __restrict y, std::size_t count) {
  for (std::size_t i = 0; i < count; i++) y[i] = a * x[i] + y[i];
}

// The threads last for the whole run, and meet after each pass.
double run(const std::vector<float>& x, std::vector<float>& y, int threads, long chunks) {
  std::fill(y.begin(), y.end(), 0.0f);
  alignas(64) std::atomic<long> arrivals{0};
  const auto meet = [&](long meeting) {
    if (threads == 1) return;
    arrivals++;
    for (int spins = 0; arrivals < meeting * threads; spins++) {
      if (spins > 20000) std::this_thread::yield();
    }
  };
  const auto work = [&](int thread) {
    const std::size_t share = (x.size() + threads * 16 - 1) / (threads * 16) * 16;  // whole cache lines' worth
    const std::size_t first = std::min(thread * share, x.size());
    const std::size_t count = std::min(share, x.size() - first);
    meet(1);
    const double start = nowSeconds();
    for (long k = 0; k < chunks; k++) {
      saxpy(kScale, x.data() + first, y.data() + first, count);
      meet(k + 2);
    }
    return nowSeconds() - start;
  };
  std::vector<std::thread> others;
  for (int thread = 1; thread < threads; thread++) others.emplace_back(work, thread);
  const double seconds = work(0);
  for (std::thread& other : others) other.join();

  // Every x is a power of two, so each y rounds exactly as this one sum does.
  float unit = 0;
  for (long k = 0; k < chunks; k++) unit += kScale;
  for (std::size_t i = 0; i < x.size(); i++) {
    if (y[i] != unit * x[i]) fail("wrong result at element " + std::to_string(i));
  }
  return seconds;
}

}  // namespace

int main(int argc, char** argv) {
  Options options = parse(argc, argv);
  options.fill = false;
  const int cores = std::max(1u, std::thread::hardware_concurrency());
  for (const std::size_t bytes : options.bytes) {
    std::vector<float> x(bytes / 4), y(bytes / 4);
    for (std::size_t i = 0; i < x.size(); i++) x[i] = static_cast<float>(1 << i % 7);
    std::vector<Setting> settings;
    for (const int threads : std::set<int>{1, (cores + 3) / 4, (cores + 1) / 2, cores}) {
      settings.push_back({std::to_string(threads) + (threads == 1 ? " thread" : " threads"),
                          [=, &x, &y](long chunks) { return run(x, y, threads, chunks); }});
    }
    print(measure("loop", options, bytes, settings));
  }
}
