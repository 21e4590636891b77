#pragma once

#include <deque>

#include "core/stream.h"

namespace pinring {

// The model runs that one JavaScript thread has queued, for as long as it may want to stop one or hear of its failure.
class QueuedRuns {
 public:
  struct Entry {
    std::uint64_t number;  // counts the thread's runs from 1
    Stream* stream;
    std::uint64_t generation;
    VerdictPtr verdict;
    bool writesChunk;  // if so, it stays until it is claimed, since its chunk needs to know what it wrote
    bool isAwaited;    // it is a net.run(), whose outputs only this thread can get
  };
  using Filter = std::function<bool(const Entry&)>;

  static Filter on(const Stream&, std::uint64_t after = 0);

  // Returns the run's number.
  std::uint64_t add(Stream&, VerdictPtr, bool writesChunk, bool isAwaited);
  std::uint64_t count() const { return count_; }
  // Claims and returns the verdicts that nobody has claimed yet.
  Verdicts claim(const Filter&);
  // The verdicts of the runs that write to a chunk, which are then no longer kept for it.
  Verdicts takeChunkWriters(const Filter&);
  void cancel(const Filter&);

 private:
  void prune();

  std::deque<Entry> entries_;
  std::uint64_t count_ = 0;
  std::size_t pruneAt_ = 0;
};

}  // namespace pinring
