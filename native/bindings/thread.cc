#include "bindings/thread.h"

#include <algorithm>

#include "core/exit.h"

namespace pinring {

using namespace std::chrono_literals;

void Mailbox::post(std::function<void(Napi::Env)> letter) {
  std::lock_guard lock(mutex_);
  if (!bell_ || isStopping()) return;
  letters_.push_back(std::move(letter));
  if (letters_.size() > 1) return;
  if (napi_call_threadsafe_function(bell_, nullptr, napi_tsfn_nonblocking) == napi_closing) bell_ = nullptr;
}

Thread::Thread(Napi::Env on) : env(on) {
  auto deliver = [](napi_env raw, napi_value, void* context, void*) {
    if (!raw) return;
    Mailbox& box = **static_cast<std::shared_ptr<Mailbox>*>(context);
    std::vector<std::function<void(Napi::Env)>> letters;
    {
      std::lock_guard lock(box.mutex_);
      if (box.bell_) letters.swap(box.letters_);
    }
    for (auto& letter : letters) {
      try {
        Napi::HandleScope scope(raw);
        letter(raw);
      } catch (const std::exception&) {
        // The thread is being terminated, and can run no JavaScript.
      }
    }
  };
  auto close = [](napi_env, void*, void* context) {
    std::unique_ptr<std::shared_ptr<Mailbox>> box(static_cast<std::shared_ptr<Mailbox>*>(context));
    std::lock_guard lock((*box)->mutex_);
    (*box)->bell_ = nullptr;
  };
  napi_status status =
      napi_create_threadsafe_function(env, nullptr, nullptr, Napi::String::New(env, "pinring"), 0, 1, nullptr, close,
                                      new std::shared_ptr<Mailbox>(mailbox), deliver, &mailbox->bell_);
  NAPI_THROW_IF_FAILED_VOID(env, status);
  napi_unref_threadsafe_function(env, mailbox->bell_);
  // Added after the threadsafe function's own hook, so that it runs before it.
  napi_add_env_cleanup_hook(env, [](void* self) { static_cast<Thread*>(self)->end(); }, this);
}

// The thread's memory is freed after this returns, so nothing may touch it then.
void Thread::end() {
  {
    std::lock_guard lock(mailbox->mutex_);
    mailbox->bell_ = nullptr;
  }
  owner->leave();
  for (auto& [id, kernel] : kernels.items) kernel->fail({code::kClosed, "The thread that compiled a kernel ended."});
  if (!isStopping()) {
    for (Device* device : Device::allOpen()) watch([device] { return device->parking.rescue(); });
  }
  lanes.items.clear();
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
  pending_.clear();
  makeError.Reset();
  scratchHolder.Reset();
}

Napi::Value Thread::toJs(const Error& error) {
  auto text = [&](const std::string& value) { return Napi::String::New(env, value); };
  if (makeError.IsEmpty()) return Napi::Error::New(env, error.what()).Value();
  return makeError.Call({text(error.code()), text(error.what()), text(error.cudaName())});
}

Napi::Value Thread::promise(const std::function<void(Settler)>& start, Napi::Value keep) {
  Id id = ++lastPromise_;
  Napi::ObjectReference kept;
  if (!keep.IsEmpty() && keep.IsObject()) kept = Napi::Persistent(keep.As<Napi::Object>());
  start(Settler(mailbox, id));
  auto deferred = Napi::Promise::Deferred::New(env);
  pending_.emplace(id, Pending{deferred, std::move(kept)});
  std::lock_guard lock(mailbox->mutex_);
  if (pending_.size() == 1 && mailbox->bell_) napi_ref_threadsafe_function(env, mailbox->bell_);
  return deferred.Promise();
}

void Thread::settle(Id id, const Answer& answer) {
  auto entry = pending_.extract(id);
  if (!entry) return;
  {
    std::lock_guard lock(mailbox->mutex_);
    if (pending_.empty() && mailbox->bell_) napi_unref_threadsafe_function(env, mailbox->bell_);
  }
  const auto& deferred = entry.mapped().deferred;
  Napi::Value value;
  try {
    value = answer ? answer(env) : env.Undefined();
  } catch (...) {
    return deferred.Reject(toJs(currentError()));
  }
  deferred.Resolve(value);
}

void Thread::Settler::resolve(Answer answer) const {
  mailbox_->post([id = id_, answer = std::move(answer)](Napi::Env on) { Thread::of(on).settle(id, answer); });
}

void Thread::Settler::reject(const Error& error) const {
  resolve([error](Napi::Env) -> Napi::Value { throw error; });
}

Napi::Value Thread::inBackground(std::function<Answer()> work, Napi::Value keep) {
  auto start = [&](Settler settler) {
    spawn("pinring work", [settler, work = std::move(work)] {
      try {
        if (!isStopping()) settler.resolve(work());
      } catch (...) {
        settler.reject(currentError());
      }
    });
  };
  return promise(start, keep);
}

Napi::Value Thread::whenDone(std::vector<MarkPtr> marks, Napi::Value keep) {
  auto start = [&](Settler settler) {
    watch([settler, marks = std::move(marks), asked = Failure::now()] {
      if (!std::all_of(marks.begin(), marks.end(), [](auto& mark) { return mark->isSettled(); })) return false;
      try {
        std::shared_ptr<Failure> failure;
        for (auto& mark : marks) {
          mark->isDone();
          if (!failure) failure = mark->failureAt(asked);
        }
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
