#include "core/memops/parking.h"

#include <algorithm>

#include "core/device.h"
#include "core/memops/words.h"

namespace pinring {
namespace {

// A parked stream occupies one of the GPU's hardware queues. If all were taken nothing would run, so only half may be.
std::size_t maxParkedStreams() { return hardwareQueueCount() / 2; }

void satisfy(Device& device, const Word& word) {
  WordOp write = word.op;
  if (write.compare == Compare::kNor) write.value = 0;
  write.compare.reset();
  if (!word.host) {
    DriverLockGate::Pass pass(device.gate);
    if (pass && device.driver().isIdle(device.service())) device.driver().wordOps(&write, 1, device.service());
  } else if (isSatisfied(word.op, loadHostWord(word))) {
    return;
  } else if (write.bytes == 4) {
    __atomic_store_n(static_cast<std::uint32_t*>(word.host), static_cast<std::uint32_t>(write.value), __ATOMIC_RELEASE);
  } else {
    __atomic_store_n(static_cast<std::uint64_t*>(word.host), write.value, __ATOMIC_RELEASE);
  }
}

}  // namespace

bool isSatisfied(const WordOp& wait, std::uint64_t value) {
  unsigned unused = 64 - wait.bytes * 8;  // these bits are shifted out, so that both widths compare alike
  switch (*wait.compare) {
    case Compare::kGeq: return static_cast<std::int64_t>((value - wait.value) << unused) >= 0;
    case Compare::kEq: return ((value ^ wait.value) << unused) == 0;
    case Compare::kAnd: return ((value & wait.value) << unused) != 0;
    case Compare::kNor: return (~(value | wait.value) << unused) != 0;
  }
  return false;
}

std::uint64_t loadHostWord(const Word& word) {
  return word.op.bytes == 4 ? __atomic_load_n(static_cast<std::uint32_t*>(word.host), __ATOMIC_ACQUIRE)
                            : __atomic_load_n(static_cast<std::uint64_t*>(word.host), __ATOMIC_ACQUIRE);
}

void Parking::prune() {
  for (auto it = parked_.begin(); it != parked_.end();) {
    auto& parks = it->second;
    while (!parks.empty() && parks.front().passed->isSettled()) parks.pop_front();
    it = parks.empty() ? parked_.erase(it) : std::next(it);
  }
  any_ = !parked_.empty();
}

Parking::Reservation Parking::tryReserve() {
  {
    std::lock_guard lock(mutex_);
    prune();
    if (any_) return nullptr;
    reservations_++;
  }
  return Reservation(this, [this](void*) {
    std::lock_guard lock(mutex_);
    reservations_--;
  });
}

Parking::Reservation Parking::reserve(const char* action) {
  if (auto reservation = tryReserve()) return reservation;
  throw Error(code::kWouldDeadlock, std::string(action) +
                                        " would wait for a stream that is parked in waitValue. Do it before parking "
                                        "the stream, or release it and await its synchronize() first.");
}

bool Parking::tryPark(Stream& stream, Park park) {
  std::lock_guard lock(mutex_);
  prune();
  if (reservations_ > 0 || park.owner->isGone() || isStopping()) return false;
  if (!parked_.count(&stream) && parked_.size() >= maxParkedStreams()) return false;
  parked_[&stream].push_back(std::move(park));
  any_ = true;
  return true;
}

void Parking::cancelLatest(Stream& stream) {
  std::lock_guard lock(mutex_);
  if (auto it = parked_.find(&stream); it != parked_.end()) it->second.pop_back();
  prune();
}

bool Parking::isParked(Stream& stream) {
  if (!any_) return false;
  std::lock_guard lock(mutex_);
  prune();
  return parked_.count(&stream) != 0;
}

bool Parking::rescue() noexcept {
  std::lock_guard lock(mutex_);
  prune();
  auto isAbandoned = [](const Park& park) { return isStopping() || park.owner->isGone(); };
  bool finished = true;
  for (auto& [stream, parks] : parked_) {
    if (std::none_of(parks.begin(), parks.end(), isAbandoned)) continue;
    finished = false;
    if (!isAbandoned(parks.front())) continue;
    // The driver does not tell which wait of a batch holds the stream, and one word may need several values. So each
    // call satisfies one wait, and the next call takes the next.
    auto& words = parks.front().words;
    try {
      // Other threads may go on using the word, so it is left alone if the wait will end anyway.
      if (isStopping() || !isSureToEnd(words.front())) satisfy(stream->device, words.front());
    } catch (const Error&) {
      // The next call tries again. After a fault the stream no longer counts as parked.
    }
    std::rotate(words.begin(), words.begin() + 1, words.end());
  }
  return finished;
}

}  // namespace pinring
