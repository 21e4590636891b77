// The limit of the bus: pinned copies and nothing else. With --both, an equal copy goes out at the same time.
#include <cstring>

#include "gpu.h"

using namespace peer;

namespace {

constexpr int kMaxBuffers = 8;

// Copies in one direction. Buffer b carries the source with word 0 = b.
class Direction {
 public:
  Direction(const std::vector<unsigned>& source, cudaMemcpyKind kind)
      : source_(source), bytes_(source.size() * 4), kind_(kind) {
    const bool inward = kind == cudaMemcpyHostToDevice;
    for (int b = 0; b < kMaxBuffers; b++) {
      from_.push_back(inward ? pinnedWords(bytes_) : deviceWords(bytes_));
      to_.push_back(inward ? deviceWords(bytes_) : pinnedWords(bytes_));
      source_[0] = b;
      check(cudaMemcpy(from_[b].get(), source_.data(), bytes_, cudaMemcpyDefault));
      if (inward) {
        check(cudaMemset(to_[b].get(), 0, bytes_));
      } else {
        std::memset(to_[b].get(), 0, bytes_);
      }
    }
    check(cudaDeviceSynchronize());
  }

  void enqueue(int buffer, int stream) {
    check(cudaMemcpyAsync(to_[buffer].get(), from_[buffer].get(), bytes_, kind_, streams_[stream].get()));
  }

  void verify() {
    std::vector<unsigned> arrived(source_.size());
    for (int b = 0; b < kMaxBuffers; b++) {
      check(cudaMemcpy(arrived.data(), to_[b].get(), bytes_, cudaMemcpyDefault));
      source_[0] = b;
      if (arrived != source_) fail("wrong result: buffer " + std::to_string(b) + " differs from its source");
    }
  }

 private:
  std::vector<unsigned> source_;
  std::size_t bytes_;
  cudaMemcpyKind kind_;
  std::vector<Words> from_, to_;
  Stream streams_[2] = {newStream(), newStream()};
};

double run(std::vector<Direction>& directions, int streams, int buffers, long chunks) {
  const double start = nowSeconds();
  for (long k = 0; k < chunks; k++) {
    for (Direction& direction : directions) direction.enqueue(k % buffers, k % streams);
  }
  check(cudaDeviceSynchronize());
  return nowSeconds() - start;
}

}  // namespace

int main(int argc, char** argv) {
  Options options = parse(argc, argv);
  options.fill = false;  // the limit is the same whoever makes the chunks
  if (!findGpu("limit")) return 0;
  for (const std::size_t bytes : options.bytes) {
    const std::vector<unsigned> source = makeSource(bytes);
    std::vector<Direction> directions;
    directions.emplace_back(source, cudaMemcpyHostToDevice);
    if (options.both) directions.emplace_back(source, cudaMemcpyDeviceToHost);

    std::vector<Setting> settings;
    for (const int streams : {1, 2}) {
      for (const int buffers : {2, 4, kMaxBuffers}) {
        settings.push_back({(streams == 1 ? "1 stream, " : "2 streams, ") + std::to_string(buffers) + " buffers",
                            [=, &directions](long chunks) { return run(directions, streams, buffers, chunks); }});
      }
    }
    const std::string line = measure("limit", options, bytes, settings);
    for (Direction& direction : directions) direction.verify();
    print(line);
  }
}
