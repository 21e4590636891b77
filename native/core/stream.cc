#include "core/stream.h"

#include <algorithm>

#include "core/device.h"
#include "core/graphs/recorder.h"
#include "core/memory.h"
#include "idle_threads.h"

namespace pinring {
namespace {

using namespace std::chrono_literals;

// The driver blocks its caller when a stream's queue is full, so a stream fills only half of it.
constexpr unsigned kWindow = Driver::kMaxQueued / 2;
// Only a finished point tells that the queue has room again, so the stream adds one after this many entries.
constexpr unsigned kPointEvery = 64;
constexpr std::size_t kMaxBacklog = 1 << 20;  // operations; points do not count
// Near the limit the stream stops gathering commands, so that QUEUE_FULL is thrown by the call that causes it.
constexpr std::size_t kMaxBacklogToRecord = kMaxBacklog - 2 * Recorder::kMaxEntries;

std::atomic<unsigned> nextId{1};

IdleThreads& helpers = *new IdleThreads(spawn, "pinring stream", 20ms);

}  // namespace

Stream::Stream(Device& on, Priority level, Kind ordering, StreamHandle handle)
    : device(on), id(nextId++), priority(level), kind(ordering), gate_(on.gate), handle_(handle) {}

bool Stream::enqueue(const Command& command) {
  Ordered ordered(*this, command.uses);
  followLegacyRules();
  std::lock_guard lock(mutex_);
  if (recorder_ && recorder_->add(command)) {
    reserved_ = position() + 2;  // one for the command, and one for a point that may come before it
    if (recorder_->isFull()) flushRecorder();
  } else {
    flushRecorder();
    if (!send(command)) return false;
  }
  ordered.passVerdictsOn(command.verdict);
  return true;
}

void Stream::switchRecorder(const std::function<Recorder*()>& change) {
  std::lock_guard lock(mutex_);
  flushRecorder();
  recorder_ = nullptr;
  Recorder* next = change();
  if (backlogOperations_ < kMaxBacklogToRecord) recorder_ = next;
}

void Stream::flush() {
  std::lock_guard lock(mutex_);
  flushRecorder();
}

bool Stream::send(const Command& command) {
  addPointIfDue();
  unsigned entries = command.entries();
  if (command.when != Command::When::kOnHelper && isClear(entries)) {
    if (DriverLockGate::Pass pass{gate_}; pass && command.run(device, handle_, false)) {
      noteSubmitted(entries);
      return true;
    }
  }
  if (command.when == Command::When::kNowOrNever) return false;
  auto* replay = std::get_if<GraphLaunch>(&command.work);
  push({entries, command.keep(device), nullptr, replay ? replay->list->size() : 1});
  return true;
}

void Stream::noteSubmitted(unsigned entries) {
  submitted_ = ++issued_;
  submittedEntries_ = issuedEntries_ += entries;
}

void Stream::flushRecorder() {
  if (!recorder_ || recorder_->isEmpty()) return;
  try {
    recorder_->flush([this](const Command& command) { send(command); });
  } catch (...) {
    // The calls that made these commands have returned, so the stream keeps the error for the next promise.
    fail(std::make_shared<Failure>(currentError()));
  }
  // Memory has noted the reserved positions as its uses, so skip those that the flush did not need. The next point then
  // lies beyond them all.
  issued_ = position();
  if (backlog_.empty()) {
    submitted_ = issued_.load();
  } else {
    backlog_.back().position = issued_;
  }
}

PointPtr Stream::addPoint(bool timed) {
  followLegacyRules();
  std::lock_guard lock(mutex_);
  flushRecorder();
  return appendPoint(timed);
}

PointPtr Stream::pointAt(std::uint64_t position) {
  {
    std::lock_guard lock(mutex_);
    if (position <= completed_ && !failure()) return nullptr;
    auto before = [](const PointPtr& point, std::uint64_t at) { return point->position < at; };
    auto found = std::lower_bound(points_.begin(), points_.end(), position, before);
    if (found != points_.end()) return *found;
  }
  return addPoint();
}

void Stream::wait(const PointPtr& point) {
  if (!point || &point->stream == this) return;
  bool foreign = point->stream.device.family != device.family;
  Failure::Moment asked = Failure::now();
  // Asks the driver to do the waiting. That needs an event of the same driver. It is also avoided if the point lies
  // behind a wait on a word, since this stream would then hold one of the GPU's few hardware queues too. In those cases
  // the helper thread does the waiting.
  auto onDevice = [this, point, foreign, asked](StreamHandle handle) {
    if (!point->isRecorded() || foreign || point->isBehindPark()) return false;
    if (auto cause = point->failureAt(asked)) fail(cause);
    device.driver().wait(point->event(), handle);
    return true;
  };
  auto run = [this, point, asked, onDevice](StreamHandle handle, bool mayBlock) {
    if (onDevice(handle)) return true;
    if (!mayBlock) return false;
    for (Backoff backoff; !point->isSettled(); backoff.pause()) {
      if (onDevice(handle)) return true;
    }
    point->isDone();
    if (auto cause = point->failureAt(asked)) fail(cause);
    return true;
  };
  enqueue({External{1, run}});
}

Address Stream::allocate(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  StreamHandle on = isClear(1) ? handle_.load() : device.service();
  lock.unlock();
  return device.driver().allocate(bytes, on);
}

bool Stream::isIdle() {
  StreamHandle current = handle_;
  return submitted_ == position() && (!current || device.driver().isIdle(current));
}

bool Stream::tryRecycle() {
  std::lock_guard lock(mutex_);
  // A stream with an untold failure stays out of the pool, so that whoever uses its arrays next is told.
  if (!isIdle() || failure()) return false;
  lastPoint_ = completed_ = issued_;
  lastPointEntries_ = completedEntries_ = issuedEntries_;
  points_.clear();
  generation_++;
  std::lock_guard clearing(failureMutex_);
  failure_ = nullptr;
  failed_ = false;
  return true;
}

std::shared_ptr<Failure> Stream::latestFailure() {
  if (!failed_) return nullptr;
  std::lock_guard lock(failureMutex_);
  return failure_;
}

std::shared_ptr<Failure> Stream::failure() {
  auto latest = latestFailure();
  return latest && !latest->isTold() ? latest : nullptr;
}

void Stream::fail(std::shared_ptr<Failure> cause) {
  std::lock_guard lock(failureMutex_);
  // Keep the failure that was told later or not at all, since it rejects more promises. Of two untold ones, keep the
  // first.
  if (failure_ && failure_->toldAt() >= cause->toldAt()) return;
  failure_ = std::move(cause);
  failed_ = true;
}

bool Stream::hasRoom(unsigned entries) {
  if (submittedEntries_ - completedEntries_ + entries <= kWindow) return true;
  // Forget the finished points. After a fault even those in the backlog count as settled, but they must stay, since the
  // helper needs them to make room as it empties the backlog.
  while (!points_.empty() && points_.front()->position <= submitted_ && points_.front()->isSettled()) {
    completed_ = points_.front()->position;
    completedEntries_ = points_.front()->entries;
    points_.pop_front();
  }
  return submittedEntries_ - completedEntries_ + entries <= kWindow;
}

void Stream::push(Entry entry) {
  std::size_t operations = entry.operations;
  if (operations > 0 && backlogOperations_ >= kMaxBacklog) {
    throw Error(code::kQueueFull, "A stream has " + std::to_string(kMaxBacklog) +
                                      " operations waiting, which is the limit. Await synchronize() now and then.");
  }
  if (!served_) helpers.run([this] { serveBacklog(); });
  served_ = true;
  unsigned entries = entry.entries;
  entry.position = issued_ + 1;
  backlog_.push_back(std::move(entry));
  backlogOperations_ += operations;
  if (backlogOperations_ >= kMaxBacklogToRecord) recorder_ = nullptr;  // it is empty, or being flushed
  issued_++;
  issuedEntries_ += entries;
}

void Stream::addPointIfDue() {
  if (issuedEntries_ - lastPointEntries_ >= kPointEvery) appendPoint(false);
}

PointPtr Stream::appendPoint(bool timed) {
  auto point = std::make_shared<StreamPoint>(*this, timed);
  point->position = issued_ + 1;
  point->entries = issuedEntries_ + 1;
  if (DriverLockGate::Pass pass{gate_}; pass && isClear(1)) {
    point->record(handle_);
    noteSubmitted(1);
  } else {
    push({1, nullptr, point, 0});
  }
  lastPoint_ = point->position;
  lastPointEntries_ = point->entries;
  points_.push_back(point);
  return point;
}

// CUDA's legacy stream and its blocking streams wait for each other, in the order in which the driver receives their
// work. A backlog could change that order, so this stream waits until the driver has all of the other side's work. The
// other side also gets a point now, because one that was added later would wait for this side's work.
void Stream::followLegacyRules() {
  if (kind == Kind::kBlocking) follow(device.streams.legacy());
  if (kind != Kind::kLegacy) return;
  for (Stream* other : device.streams.inUse()) {
    if (other->kind == Kind::kBlocking) follow(*other);
  }
}

std::uint64_t Stream::seal() {
  std::lock_guard lock(mutex_);
  if (lastPoint_ < issued_) appendPoint(false);
  return issued_;
}

void Stream::follow(Stream& other) {
  std::uint64_t position = other.seal();
  if (other.submitted_ >= position) return;
  auto catchUp = [&other, position](StreamHandle) {
    for (Backoff backoff; other.submitted_ < position;) backoff.pause();
  };
  std::lock_guard lock(mutex_);
  push({1, catchUp, nullptr});
}

void Stream::serveBacklog() {
  std::unique_lock lock(mutex_);
  while (!isStopping() && !backlog_.empty()) {
    // The emptied entry stays in the backlog while it runs, so that no new command can overtake it.
    Entry entry = std::move(backlog_.front());
    for (Backoff backoff; !hasRoom(entry.entries) && !isStopping();) {
      lock.unlock();
      std::this_thread::sleep_for(backoff.nextPause());
      lock.lock();
    }
    lock.unlock();
    if (!isStopping()) run(entry);
    entry.op = nullptr;
    lock.lock();
    submitted_ = backlog_.front().position;
    submittedEntries_ += entry.entries;
    backlog_.pop_front();
    backlogOperations_ -= entry.operations;
  }
  served_ = false;
}

void Stream::run(Entry& entry) {
  try {
    if (!handle_ && failed_) throw latestFailure()->error;
    if (entry.point) {
      entry.point->record(handle_);
    } else {
      entry.op(handle_);
    }
  } catch (...) {
    fail(std::make_shared<Failure>(currentError()));
    if (entry.point) entry.point->finishWithoutEvent(handle_);
  }
}

}  // namespace pinring
