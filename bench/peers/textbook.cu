// The textbook's pipeline: one producer thread, a condition variable, pinned buffers, one stream and a host function.
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>

#include "gpu.h"
#include "sum.cu"

using namespace peer;

namespace {

constexpr int kMaxBuffers = 16;

class Pipeline {
 public:
  Pipeline(std::size_t bytes, bool fill)
      : bytes_(bytes), fill_(fill), source_(makeSource(bytes)), input_(deviceWords(bytes)) {
    for (int b = 0; b < kMaxBuffers; b++) {
      buffers_.push_back(pinnedWords(bytes));
      std::memset(buffers_[b].get(), 0, bytes);
      if (!fill) std::memcpy(buffers_[b].get(), source_.data(), bytes);
    }
  }

  double run(int buffers, long chunks) {
    filled_ = freed_ = 0;
    total_.reset();
    std::thread producer([&] { produce(buffers, chunks); });
    consume(buffers, chunks);
    check(cudaStreamSynchronize(stream_.get()));
    const double end = nowSeconds();
    producer.join();
    total_.verify(chunks);
    return end - startSeconds_;
  }

 private:
  void produce(int buffers, long chunks) {
    startSeconds_ = nowSeconds();
    for (long k = 0; k < chunks; k++) {
      waitUntil(freed_, k + 1 - buffers);
      unsigned* buffer = buffers_[k % buffers].get();
      if (fill_) std::memcpy(buffer, source_.data(), bytes_);
      buffer[0] = static_cast<unsigned>(k);
      advance(filled_);
    }
  }

  void consume(int buffers, long chunks) {
    const int words = static_cast<int>(bytes_ / 4);
    const int blocks = sumBlocks(words);
    for (long k = 0; k < chunks; k++) {
      waitUntil(filled_, k + 1);
      check(cudaMemcpyAsync(input_.get(), buffers_[k % buffers].get(), bytes_, cudaMemcpyHostToDevice, stream_.get()));
      sum<<<blocks, 256, 0, stream_.get()>>>(input_.get(), words, total_.get());
      check(cudaGetLastError());
      check(cudaLaunchHostFunc(stream_.get(), freeBuffer, this));
    }
  }

  // The driver's thread.
  static void CUDART_CB freeBuffer(void* self) {
    Pipeline* pipeline = static_cast<Pipeline*>(self);
    pipeline->advance(pipeline->freed_);
  }

  void waitUntil(const long& counter, long value) {
    std::unique_lock<std::mutex> lock(mutex_);
    changed_.wait(lock, [&] { return counter >= value; });
  }

  void advance(long& counter) {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      counter++;
    }
    changed_.notify_all();
  }

  const std::size_t bytes_;
  const bool fill_;
  const std::vector<unsigned> source_;
  std::vector<Words> buffers_;
  Words input_;  // one is enough: the stream runs a chunk's kernel before the next chunk's copy
  Total total_{source_};
  Stream stream_ = newStream();
  double startSeconds_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  long filled_ = 0, freed_ = 0;  // freed_ <= filled_ <= freed_ + buffers
};

}  // namespace

int main(int argc, char** argv) {
  const Options options = parse(argc, argv);
  if (!findGpu("textbook")) return 0;
  for (const std::size_t bytes : options.bytes) {
    Pipeline pipeline(bytes, options.fill);
    std::vector<Setting> settings;
    for (const int buffers : {2, 4, 8, kMaxBuffers}) {
      settings.push_back({"1 thread, " + std::to_string(buffers) + " buffers",
                          [=, &pipeline](long chunks) { return pipeline.run(buffers, chunks); }});
    }
    print(measure("textbook", options, bytes, settings));
  }
}
