#pragma once

#include <mutex>
#include <vector>

#include "core/memops/word_log.h"
#include "core/stream.h"
#include "core/threads.h"

namespace pinring {

// Tells when the work that some streams had been given is done. The monitor polls one before it frees memory. If the
// fence cannot add a point to a stream, it tries again at the next poll.
class Fence {
 public:
  // Covers the stream's work up to `position`. With `open`, it covers all that the stream has at the first poll.
  void add(Stream&, std::uint64_t position, bool open);
  bool isPassed() noexcept;
  // Whether the host may free the memory. This is stricter than isPassed(): after a fault, a CPU device's stream may
  // still be in the middle of a copy.
  bool isClear() noexcept;
  bool sawFault() const { return faulted_; }

 private:
  struct Entry {
    Stream* stream;
    std::uint64_t position, generation;
    bool open;
    PointPtr point;
  };
  std::vector<Entry> entries_;
  bool faulted_ = false;
  Clock::time_point since_ = Clock::now();
};

// One allocation that streams use, on a device or page-locked on the host. It remembers which streams have read and
// written it. From that it knows which stream must wait for which, and when it may be freed. All subarrays and all
// threads share one Memory.
class Memory {
 public:
  virtual ~Memory() = default;

  // The address at which `device` sees the first byte. Throws if that device cannot reach the memory.
  virtual Address addressOn(Device&) = 0;

  // Whether something may be polling the memory, so that a write to it must not wait in a recorder. Call it only while
  // an Ordered holds the memory.
  bool isWatched() const { return watched_; }
  // Says that a stream will wait on a word in this memory, and flushes the recorders that may hold a write to it.
  void beginWatching();

  // Whether a kernel on this device can copy or fill the memory, which is how a graph does both.
  virtual bool isReachedFrom(const Device&) const = 0;

  // The verdicts on some bytes, as the operations queued so far leave them. With `forget`, the bytes then have none.
  Verdicts verdictsOn(std::size_t offset, std::size_t size, bool forget = false);

  const std::size_t bytes;
  const std::shared_ptr<WordLog> words = std::make_shared<WordLog>();

 protected:
  explicit Memory(std::size_t size, bool watched = false) : bytes(size), watched_(watched) {}

  // Host memory carries none, since JavaScript writes it again without telling.
  virtual bool carriesVerdicts() const { return false; }

  // What one stream has done with the memory. `read`, `written` and `last` are positions in that stream; 0 means never.
  struct StreamUse {
    Stream* stream;
    std::uint64_t generation;
    std::uint64_t read = 0, written = 0, last = 0;
    std::uint64_t seenWrites = 0;  // how many of the memory's writes the stream has already waited for
    bool open = false, held = false, word = false;
  };

  // Returns a fence over every use so far. The caller must hold the mutex, or the only reference.
  Fence fence();

  std::mutex mutex_;
  std::vector<StreamUse> uses_;
  PointPtr created_;  // every stream waits here for the first contents, even an untracked one
  bool retired_ = false;

 private:
  friend class Ordered;
  void before(Stream&, Access);
  void after(Stream&, Access);

  VerdictMap verdicts_;
  std::uint64_t writes_ = 0;
  bool watched_;
};

// A guard around one operation. The constructor locks the memory, and makes the stream wait for other streams'
// conflicting uses. The destructor notes this use and unlocks, so no other thread's operation can come in between.
// Stream::enqueue() makes one for each command.
class Ordered {
 public:
  Ordered(Stream&, Uses);
  ~Ordered();
  Ordered(const Ordered&) = delete;
  Ordered& operator=(const Ordered&) = delete;

  // Gives what the operation writes the verdicts of what it reads, and its own if it has one.
  void passVerdictsOn(const VerdictPtr& own);

 private:
  template <class F>
  void forEachMemory(F&&);

  Stream& stream_;
  const Uses uses_;
};

// Makes the stream wait, and notes the uses, as an operation would. It queues no work.
void noteUses(Stream&, Uses);

}  // namespace pinring
