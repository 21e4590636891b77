#include "core/verdict.h"

#include <algorithm>

namespace pinring {

void Verdict::pass(std::vector<Written> written) {
  if (!isPending()) return;
  written_ = std::move(written);
  state_ = kPassed;
}

void Verdict::fail(const Error& error) {
  if (!isPending()) return;
  error_ = error;
  state_ = kFailed;
}

void Verdict::cancel() {
  std::lock_guard lock(mutex_);
  isCancelled_ = true;
  if (stop_) stop_();
}

void Verdict::unlessCancelled(const std::function<void()>& work, std::function<void()> stop) {
  auto setStop = [this](std::function<void()> next) {
    std::lock_guard lock(mutex_);
    stop_ = isCancelled_ ? nullptr : std::move(next);
    if (isCancelled_) throw Error(code::kAborted, "The model's run was stopped.");
  };
  setStop(std::move(stop));
  try {
    work();
  } catch (...) {
    setStop(nullptr);
    throw;
  }
  setStop(nullptr);
}

void markRead(const Verdicts& verdicts) {
  for (const VerdictPtr& verdict : verdicts) verdict->isClaimed = verdict->isRead = true;
}

void checkVerdicts(const Verdicts& verdicts) {
  for (const VerdictPtr& verdict : verdicts) {
    if (const Error* error = verdict->failure()) throw *error;
  }
}

void VerdictMap::collect(std::size_t offset, std::size_t bytes, Verdicts& into) {
  auto hasPassed = [](const Range& range) { return range.verdict->hasPassed(); };
  ranges_.erase(std::remove_if(ranges_.begin(), ranges_.end(), hasPassed), ranges_.end());
  for (const Range& range : ranges_) {
    if (range.begin < offset + bytes && offset < range.end) into.push_back(range.verdict);
  }
}

void VerdictMap::add(std::size_t offset, std::size_t bytes, const Verdicts& verdicts) {
  for (const VerdictPtr& verdict : verdicts) ranges_.push_back({offset, offset + bytes, verdict});
}

void VerdictMap::erase(std::size_t offset, std::size_t bytes, bool onlyRead) {
  if (isEmpty()) return;
  const std::size_t end = offset + bytes;
  std::vector<Range> kept;
  for (Range& range : ranges_) {
    if (range.verdict->hasPassed()) continue;
    if (range.end <= offset || end <= range.begin || (onlyRead && !range.verdict->isRead)) {
      kept.push_back(std::move(range));
      continue;
    }
    if (range.begin < offset) kept.push_back({range.begin, offset, range.verdict});
    if (end < range.end) kept.push_back({end, range.end, range.verdict});
  }
  ranges_ = std::move(kept);
}

}  // namespace pinring
