#include "core/memory.h"

#include <algorithm>
#include <utility>

#include "core/device.h"

namespace pinring {
namespace {

bool isOrdered(Stream& stream, Access access) {
  return stream.tracked && access != Access::kWord && access != Access::kHold;
}

}  // namespace

void Fence::add(Stream& stream, std::uint64_t position, bool open) {
  entries_.push_back({&stream, position, stream.generation(), open, nullptr});
}

bool Fence::isPassed() noexcept {
  auto passed = [this](Entry& entry) {
    try {
      if (entry.generation != entry.stream->generation()) return true;
      if (!entry.point) entry.point = entry.open ? entry.stream->addPoint() : entry.stream->pointAt(entry.position);
      return !entry.point || entry.point->isDone();
    } catch (const Error& error) {
      faulted_ = faulted_ || error.is(code::kFault);
      return error.is(code::kFault);
    }
  };
  entries_.erase(std::remove_if(entries_.begin(), entries_.end(), passed), entries_.end());
  return entries_.empty();
}

bool Fence::isClear() noexcept {
  return isPassed() && !(faulted_ && cpuBackend().isRunning() && Clock::now() - since_ < std::chrono::seconds(1));
}

Fence Memory::fence() {
  Fence all;
  for (const StreamUse& use : uses_) {
    if (use.generation == use.stream->generation()) all.add(*use.stream, use.last, use.open || use.held);
  }
  // This adds the points now. Later they would also cover unrelated work.
  all.isPassed();
  return all;
}

void Memory::beginWatching() {
  std::lock_guard lock(mutex_);
  if (std::exchange(watched_, true)) return;
  for (const StreamUse& use : uses_) use.stream->flush();
}

Verdicts Memory::verdictsOn(std::size_t offset, std::size_t size, bool forget) {
  Verdicts found;
  std::lock_guard lock(mutex_);
  verdicts_.collect(offset, size, found);
  if (forget) verdicts_.erase(offset, size);
  return found;
}

// A read waits for other streams' writes. A write waits for their reads too.
void Memory::before(Stream& stream, Access access) {
  // Memory that only this stream uses needs no ordering.
  if (uses_.size() == 1 && uses_[0].stream == &stream && uses_[0].generation == stream.generation()) return;
  auto isStale = [](const StreamUse& use) { return use.generation != use.stream->generation(); };
  uses_.erase(std::remove_if(uses_.begin(), uses_.end(), isStale), uses_.end());

  auto own = std::find_if(uses_.begin(), uses_.end(), [&](const StreamUse& use) { return use.stream == &stream; });
  if (own == uses_.end()) {
    if (created_ && !created_->isDone()) stream.wait(created_);
    own = uses_.insert(uses_.end(), {&stream, stream.generation()});
  }
  if (!isOrdered(stream, access) || (!isWrite(access) && own->seenWrites == writes_)) return;

  for (StreamUse& other : uses_) {
    if (other.stream == &stream) continue;
    if (other.open) {
      other.last = other.written = other.stream->addPoint()->position;
      other.open = false;
    }
    std::uint64_t needed = isWrite(access) ? std::max(other.read, other.written) : other.written;
    if (needed) stream.wait(other.stream->pointAt(needed));
  }
  own->seenWrites = writes_;
}

void Memory::after(Stream& stream, Access access) {
  bool ordered = isOrdered(stream, access);
  if (ordered && isWrite(access)) writes_++;
  if (isWrite(access)) words->epoch++;
  for (StreamUse& use : uses_) {
    if (use.stream != &stream) {
      // This write has waited for the other streams, so later work need only wait for it.
      if (ordered && isWrite(access)) use.read = use.written = 0;
      continue;
    }
    // Note the position even if the operation queued nothing: the waits that before() added lie there.
    use.last = stream.position();
    use.word |= access == Access::kWord;
    use.held |= access == Access::kHold || (access == Access::kOpen && !ordered);
    if (!ordered) continue;
    (isWrite(access) ? use.written : use.read) = use.last;
    use.open |= access == Access::kOpen;
    use.seenWrites = writes_;
  }
}

// Calls `visit` once for each memory. If any use of that memory is a write, `visit` gets the write.
template <class F>
void Ordered::forEachMemory(F&& visit) {
  for (Use *use = uses_.begin(), *end = uses_.end(); use != end;) {
    Memory& memory = *use->memory;
    Access access = use->access;
    for (; use != end && use->memory.get() == &memory; use++) {
      if (isWrite(use->access)) access = use->access;
    }
    visit(memory, access);
  }
}

Ordered::Ordered(Stream& stream, Uses uses) : stream_(stream), uses_(uses) {
  // Every thread locks in the order of the addresses, so that no two can deadlock.
  std::sort(uses.begin(), uses.end(), [](const Use& a, const Use& b) { return a.memory < b.memory; });
  forEachMemory([](Memory& memory, Access) { memory.mutex_.lock(); });
  try {
    forEachMemory([&](Memory& memory, Access access) {
      if (memory.retired_) throw Error(code::kDisposed, "Another thread has just unpinned this memory.");
      memory.before(stream, access);
    });
  } catch (...) {
    forEachMemory([](Memory& memory, Access) { memory.mutex_.unlock(); });
    throw;
  }
}

void Ordered::passVerdictsOn(const VerdictPtr& own) {
  auto isClean = [](const Use& use) { return use.memory->verdicts_.isEmpty(); };
  if (!own && std::all_of(uses_.begin(), uses_.end(), isClean)) return;
  Verdicts all;
  if (own) all.push_back(own);
  for (const Use& use : uses_) {
    if (use.bytes == 0 || use.access == Access::kOverwrite) continue;
    // Nothing tells whether a kernel updates its array or replaces it. Until a read or a chunk is to report a failure,
    // assume that it updates, so that the failure is not lost. After that, assume that it replaces, so that a scratch
    // array does not fail all later work.
    if (use.access == Access::kWrite) use.memory->verdicts_.erase(use.offset, use.bytes, true);
    use.memory->verdicts_.collect(use.offset, use.bytes, all);
  }
  std::sort(all.begin(), all.end());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  for (const Use& use : uses_) {
    if (use.bytes == 0 || !isWrite(use.access) || !use.memory->carriesVerdicts()) continue;
    use.memory->verdicts_.erase(use.offset, use.bytes);
    use.memory->verdicts_.add(use.offset, use.bytes, all);
  }
}

// This notes the uses even if the operation threw, since part of it may have been queued.
Ordered::~Ordered() {
  forEachMemory([&](Memory& memory, Access access) {
    memory.after(stream_, access);
    memory.mutex_.unlock();
  });
}

void noteUses(Stream& stream, Uses uses) { Ordered ordered(stream, uses); }

}  // namespace pinring
