#include "bindings/env_state.h"

#include <algorithm>

#include "core/exit.h"

namespace pinring {

using namespace std::chrono_literals;

EnvState::EnvState(Napi::Env on) : env(on) {
  // Added after the mailbox's own hook, so that it runs before it.
  napi_add_env_cleanup_hook(
      env, [](void* self) { static_cast<EnvState*>(self)->end(); }, this);
}

// The thread's memory is freed after this returns, so nothing may touch it then.
void EnvState::end() {
  mailbox->close();
  owner->leave();
  for (auto& [id, kernel] : kernels.items) kernel->fail({code::kClosed, "The thread that compiled a kernel ended."});
  if (!isStopping()) {
    for (Device* device : Device::allOpen()) watch([device] { return device->parking.rescue(); });
  }
  // Nobody is left to want these results, and a run might never end. Other runs may write to shared arrays.
  runs.cancel([this](const QueuedRuns::Entry& run) { return hasHadConsumer || run.isAwaited; });
  body.reset();
  lastBody.reset();
  deviceSlots.items.clear();
  arrays.items.clear();
  dropUnopenedShares(owner.get());
  for (auto& [id, pin] : pins.items) {
    if (!pin.release) pin.release = pin.memory->release(false, [] {});
  }
  Backoff waited;
  for (auto& [id, pin] : pins.items) {
    // Unregistering is only tidy, and may be put off for long; being out of use is a must.
    while (!isStopping() && (!pin.release->unused || (!pin.release->finished && waited.elapsed() < 100ms))) {
      std::this_thread::sleep_for(waited.nextPause());
    }
    if (!pin.release->finished) pin.memory->orphan();
  }
  if (isStopping() && !pins.items.empty()) exitNowIfBusy();
  pins.items.clear();
  streams.items.clear();
  events.items.clear();
  kernels.items.clear();
  models.items.clear();
  videoDecoders.items.clear();
  callbacks.items.clear();
  faultCallbacks.items.clear();
  pending_.clear();
  makeError.Reset();
  scratchHolder.Reset();
}

Napi::Value EnvState::toJs(const Error& error) {
  auto text = [&](const std::string& value) { return Napi::String::New(env, value); };
  if (makeError.IsEmpty()) return Napi::Error::New(env, error.what()).Value();
  return makeError.Call({text(error.code()), text(error.what()), text(error.cudaName())});
}

Napi::Value EnvState::promise(const std::function<void(Settler)>& start, Napi::Value keep) {
  Id id = ++lastPromise_;
  Napi::ObjectReference kept;
  if (!keep.IsEmpty() && keep.IsObject()) kept = Napi::Persistent(keep.As<Napi::Object>());
  start(Settler(mailbox, id));
  auto deferred = Napi::Promise::Deferred::New(env);
  pending_.emplace(id, Pending{deferred, std::move(kept)});
  if (pending_.size() == 1) mailbox->keepThreadAlive(env, true);
  return deferred.Promise();
}

void EnvState::settle(Id id, const Answer& answer) {
  auto entry = pending_.extract(id);
  if (!entry) return;
  if (pending_.empty()) mailbox->keepThreadAlive(env, false);
  const auto& deferred = entry.mapped().deferred;
  Napi::Value value;
  try {
    value = answer ? answer(env) : env.Undefined();
  } catch (...) {
    return deferred.Reject(toJs(currentError()));
  }
  deferred.Resolve(value);
}

void EnvState::Settler::resolve(Answer answer) const {
  mailbox_->post([id = id_, answer = std::move(answer)](Napi::Env on) { EnvState::of(on).settle(id, answer); });
}

void EnvState::Settler::reject(const Error& error) const {
  resolve([error](Napi::Env) -> Napi::Value { throw error; });
}

Napi::Value EnvState::inBackground(std::function<Answer()> work) {
  static IdleThreads& pool = *new IdleThreads(spawn, "pinring work", 20ms);
  return inBackground(pool, std::move(work), {});
}

Napi::Value EnvState::inBackground(IdleThreads& pool, std::function<Answer()> work, Napi::Value keep) {
  auto start = [&](Settler settler) {
    pool.run([settler, work = std::move(work)] {
      try {
        if (!isStopping()) settler.resolve(work());
      } catch (...) {
        settler.reject(currentError());
      }
    });
  };
  return promise(start, keep);
}

Napi::Value EnvState::whenDone(std::vector<PointPtr> points, Verdicts verdicts, Napi::Value keep) {
  auto start = [&](Settler settler) {
    watch([settler, points = std::move(points), verdicts = std::move(verdicts), asked = Failure::now()] {
      if (!std::all_of(points.begin(), points.end(), [](auto& point) { return point->isSettled(); })) return false;
      try {
        std::shared_ptr<Failure> failure;
        for (auto& point : points) {
          point->isDone();
          if (!failure) failure = point->failureAt(asked);
        }
        if (!failure) checkVerdicts(verdicts);
        settler.resolve(failure ? [failure](Napi::Env) -> Napi::Value { failure->tell(); } : Answer());
      } catch (const Error& error) {
        settler.reject(error);
      }
      return true;
    });
  };
  return promise(start, keep);
}

}  // namespace pinring
