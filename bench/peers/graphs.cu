// An expert's pipeline for small chunks, with no filling: bursts of 64, one copy each way a burst, four in flight.
#include <cstring>

#include "gpu.h"
#include "sum.cu"

using namespace peer;

namespace {

constexpr int kBurstChunks = 64, kBursts = 4;

enum class Streams {
  kOne,         // everything on one stream
  kSideCopies,  // kernels on one stream, and each burst's copies on its own
  kOverlapping  // each burst on its own stream, which is sound only if chunks share no written array
};

struct Shape {
  int kernels;  // for each chunk
  bool graph;
  Streams streams;
};

class Burst {
 public:
  Burst(const std::vector<unsigned>& source, Shape shape, const Total& total)
      : words_(static_cast<int>(source.size())), shape_(shape), total_(total) {
    for (int c = 0; c < kBurstChunks; c++) std::memcpy(&hostIn_[offsetOf(c)], source.data(), source.size() * 4);
    if (shape.graph) graph_ = capture([this](cudaStream_t stream) { enqueueBody(stream); });
  }

  void submit(long first, cudaStream_t shared) {
    first_ = first;
    for (int c = 0; c < kBurstChunks; c++) hostIn_[offsetOf(c)] = static_cast<unsigned>(first + c);
    cudaStream_t own = shape_.streams == Streams::kOne ? shared : stream_.get();
    if (shape_.streams == Streams::kSideCopies) {
      copyIn(own);
      orderAfter(own, shared);
      runBody(shared);
      orderAfter(shared, own);
      copyOut(own);
    } else {
      runBody(own);
    }
    check(cudaEventRecord(done_.get(), own));
  }

  // Waits for the burst, if it is in flight, and checks each chunk's result.
  void collect() {
    if (first_ < 0) return;
    check(cudaEventSynchronize(done_.get()));
    for (int c = 0; c < kBurstChunks; c++) {
      checkResult(hostOut_[c], static_cast<unsigned>(shape_.kernels * (total_.sourceSum() + first_ + c)));
    }
    first_ = -1;
  }

 private:
  std::size_t offsetOf(int chunk) const { return static_cast<std::size_t>(chunk) * words_; }
  std::size_t inputBytes() const { return offsetOf(kBurstChunks) * 4; }

  void orderAfter(cudaStream_t earlier, cudaStream_t later) {
    check(cudaEventRecord(link_.get(), earlier));
    check(cudaStreamWaitEvent(later, link_.get(), 0));
  }

  void copyIn(cudaStream_t stream) {
    check(cudaMemcpyAsync(in_.get(), hostIn_.get(), inputBytes(), cudaMemcpyHostToDevice, stream));
    check(cudaMemsetAsync(out_.get(), 0, kBurstChunks * 4, stream));
  }

  void copyOut(cudaStream_t stream) {
    check(cudaMemcpyAsync(hostOut_.get(), out_.get(), kBurstChunks * 4, cudaMemcpyDeviceToHost, stream));
  }

  // The kernels, and the copies too unless they have a stream of their own.
  void enqueueBody(cudaStream_t stream) {
    const bool withCopies = shape_.streams != Streams::kSideCopies;
    if (withCopies) copyIn(stream);
    for (int c = 0; c < kBurstChunks; c++) {
      const unsigned* in = in_.get() + offsetOf(c);
      for (int k = 0; k < shape_.kernels; k++) {
        if (shape_.streams == Streams::kOverlapping) {
          sumApart<<<sumBlocks(words_), 256, 0, stream>>>(in, words_, 0, out_.get() + c);
        } else {
          sumInOrder<<<sumBlocks(words_), 256, 0, stream>>>(in, words_, 0, out_.get() + c, total_.get());
        }
      }
    }
    check(cudaGetLastError());
    if (withCopies) copyOut(stream);
  }

  void runBody(cudaStream_t stream) {
    if (graph_) {
      check(cudaGraphLaunch(graph_.get(), stream));
    } else {
      enqueueBody(stream);
    }
  }

  const int words_;
  const Shape shape_;
  const Total& total_;
  Words hostIn_ = pinnedWords(inputBytes()), in_ = deviceWords(inputBytes());
  Words hostOut_ = pinnedWords(kBurstChunks * 4), out_ = deviceWords(kBurstChunks * 4);
  Stream stream_ = newStream();
  Event link_ = newEvent(), done_ = newEvent();
  Graph graph_{nullptr, cudaGraphExecDestroy};
  long first_ = -1;  // the first chunk's number, while the burst is in flight
};

class Pipeline {
 public:
  Pipeline(const std::vector<unsigned>& source, Shape shape) : shape_(shape), total_(source) {
    for (int b = 0; b < kBursts; b++) bursts_.push_back(std::make_unique<Burst>(source, shape, total_));
  }

  // Runs whole bursts, and gives the share of their time that `chunks` took.
  double run(long chunks) {
    const long bursts = std::max<long>(kBursts, (chunks + kBurstChunks - 1) / kBurstChunks);
    total_.reset();
    const double start = nowSeconds();
    for (long b = 0; b < bursts; b++) {
      bursts_[b % kBursts]->collect();
      bursts_[b % kBursts]->submit(b * kBurstChunks, stream_.get());
    }
    for (const auto& burst : bursts_) burst->collect();
    const double seconds = nowSeconds() - start;
    total_.verify(bursts * kBurstChunks, shape_.streams == Streams::kOverlapping ? 0 : shape_.kernels);
    return seconds * chunks / (bursts * kBurstChunks);
  }

 private:
  const Shape shape_;
  Total total_;
  Stream stream_ = newStream();
  std::vector<std::unique_ptr<Burst>> bursts_;
};

Setting setting(const char* name, const std::vector<unsigned>& source, Shape shape) {
  const auto pipeline = std::make_shared<Pipeline>(source, shape);
  return {name, [pipeline](long chunks) { return pipeline->run(chunks); }};
}

}  // namespace

int main(int argc, char** argv) {
  Options options = parse(argc, argv);
  options.fill = false;
  if (!findGpu("graphs")) return 0;
  for (const std::size_t bytes : options.bytes) {
    const std::vector<unsigned> source = makeSource(bytes);
    for (const int kernels : {1, 8}) {
      const std::string row = kernels == 1 ? "C++, 1 kernel, " : "C++, 8 kernels, ";
      for (const bool graph : {false, true}) {
        print(measure(row + (graph ? "graph in order" : "plain launches"), options, bytes,
                      {setting("one stream", source, {kernels, graph, Streams::kOne}),
                       setting("copies on side streams", source, {kernels, graph, Streams::kSideCopies})}));
      }
      print(measure(row + "graphs overlapping", options, bytes,
                    {setting("a stream a burst", source, {kernels, true, Streams::kOverlapping})}));
    }
  }
}
