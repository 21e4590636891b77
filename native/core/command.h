// A Command describes one operation for a device. It is a value, so a stream can give it to the driver now, keep it in
// the backlog, or replay it in a graph.
#pragma once

#include <functional>
#include <variant>

#include "core/graphs/command_list.h"
#include "core/use.h"
#include "core/verdict.h"

namespace pinring {

class Device;
class Kernel;

// Launches a kernel, which may still be loading. The caller owns `arguments`, so whoever keeps the command for later
// copies them.
struct KernelLaunch {
  Kernel* kernel;
  Shape shape;
  const std::uint8_t* arguments;
  std::size_t argumentBytes;
  bool mayHoldAddress =
      false;  // in a struct or an integer, through which the kernel could reach memory that it does not name
};

// Runs `list` by launching `graph`, which holds the same kernels in the same order. First it updates the `changed`
// nodes, whose arguments differ from the list's. The caller owns `list` and `changed`.
struct GraphLaunch {
  GraphHandle graph;
  const CommandList* list;
  const std::vector<std::size_t>* changed;
  unsigned entries;
  std::shared_ptr<void> reservation;  // no stream may park until the driver has the launch
};

// A host function: the driver calls it on a thread of its own, when the stream's earlier work is done.
struct HostCall {
  void (*function)(void*);
  void* data;
};

// Any other work, such as a library's. `run` may be called long after the caller has returned, so it must own what it
// uses. If it would have to block and `mayBlock` is false, it returns false, and the stream's helper thread calls it
// again.
struct External {
  unsigned entries;  // the most entries that it can take in the driver's queue
  std::function<bool(StreamHandle, bool mayBlock)> run;
};

struct Command {
  enum class When {
    kAnyTime,
    kOnHelper,  // it may block for long, so only the stream's helper thread runs it
    kNowOrNever,
  };

  std::variant<KernelLaunch, Launch, GraphLaunch, Copy, Fill, WordOp, HostCall, External> work;
  // The memory that the work reads and writes. Empty if the caller has ordered the streams itself.
  Uses uses = {};
  When when = When::kAnyTime;
  // Only for work that may be refused after it has been queued.
  VerdictPtr verdict = nullptr;

  // The most entries that this command can take in the driver's queue.
  unsigned entries() const;
  // Gives the work to the driver. Returns false if that would block and `mayBlock` is false.
  bool run(Device&, StreamHandle, bool mayBlock) const;
  // Returns a function that runs the command later. It owns copies of all that the command only points to.
  std::function<void(StreamHandle)> keep(Device&) const;
};

// Both wrap a function as a command. Use external() if the function returns at once, and stalling() if it may block.
Command external(unsigned entries, std::function<void(StreamHandle)>, Uses = {});
Command stalling(unsigned entries, std::function<void(StreamHandle)>, Uses = {});

}  // namespace pinring
