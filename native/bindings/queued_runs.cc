#include "bindings/queued_runs.h"

#include <algorithm>

namespace pinring {

QueuedRuns::Filter QueuedRuns::on(const Stream& stream, std::uint64_t after) {
  return [&stream, after](const Entry& entry) {
    return entry.stream == &stream && entry.generation == stream.generation() && entry.number > after;
  };
}

std::uint64_t QueuedRuns::add(Stream& stream, VerdictPtr verdict, bool writesChunk, bool isAwaited) {
  if (entries_.size() >= pruneAt_) prune();
  entries_.push_back({++count_, &stream, stream.generation(), std::move(verdict), writesChunk, isAwaited});
  return count_;
}

Verdicts QueuedRuns::claim(const Filter& filter) {
  Verdicts claimed;
  for (const Entry& entry : entries_) {
    if (filter(entry) && !entry.verdict->isClaimed.exchange(true)) claimed.push_back(entry.verdict);
  }
  return claimed;
}

Verdicts QueuedRuns::takeChunkWriters(const Filter& filter) {
  Verdicts writers;
  for (Entry& entry : entries_) {
    if (filter(entry) && std::exchange(entry.writesChunk, false)) writers.push_back(entry.verdict);
  }
  return writers;
}

void QueuedRuns::cancel(const Filter& filter) {
  for (const Entry& entry : entries_) {
    if (entry.verdict->isPending() && filter(entry)) entry.verdict->cancel();
  }
}

void QueuedRuns::prune() {
  // A program that neither reads its failed outputs nor synchronises must not grow for ever.
  constexpr std::size_t kMaxFailures = 1024;
  std::size_t failures = 0;
  auto isOver = [&](const Entry& entry) {
    const Verdict& verdict = *entry.verdict;
    if (verdict.isPending() || entry.writesChunk) return false;
    return verdict.hasPassed() || verdict.isClaimed || ++failures > kMaxFailures;
  };
  entries_.erase(std::remove_if(entries_.begin(), entries_.end(), isOver), entries_.end());
  pruneAt_ = 2 * entries_.size() + 8;
}

}  // namespace pinring
