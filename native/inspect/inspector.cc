#include "inspect/inspector.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <set>
#include <utility>

namespace pinring::inspect {
namespace {

// Apart from `inHostFunction`, so that a host function which forgets to set that is still seen.
thread_local bool insideHostFunction = false;

struct Ledger {
  std::mutex mutex;
  Report totals;
  std::uint64_t callsToFailure = 0, callsToNextFailure = 0;
  std::string methodToFail;
  std::set<const void*> polled;
  std::set<void (*)(void*)> hostFunctions;
  // Multimaps: another thread may get an address again before the one that freed it has noted that.
  std::multimap<Address, std::size_t> allocations, registrations;
}& ledger = *new Ledger;

// What a real driver may answer to this call, and go on working.
Error refusal(const std::string& method) {
  std::string message = "The inspector failed a call of " + method + ".";
  if (method == "allocate" || method == "registerHost" || method == "load" || method.rfind("create", 0) == 0) {
    return {code::kOutOfMemory, message, "CUDA_ERROR_OUT_OF_MEMORY"};
  }
  if (method == "launch") return {code::kDriver, message, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"};
  return {code::kDriver, message, "CUDA_ERROR_INVALID_VALUE"};
}

void count(const std::string& method, const void* polled) {
  std::lock_guard lock(ledger.mutex);
  if (insideHostFunction) ledger.totals.callsInHostFunctions++;
  if (!polled) {
    ledger.polled.clear();
  } else if (!ledger.polled.insert(polled).second) {
    return;
  }
  ledger.totals.calls[method]++;
  bool chosen = ledger.methodToFail.empty() || ledger.methodToFail == method;
  if (!chosen || ledger.callsToFailure == 0 || --ledger.callsToFailure > 0) return;
  ledger.callsToFailure = std::exchange(ledger.callsToNextFailure, 0);
  ledger.totals.failed = method;
  throw refusal(method);
}

// For a test of the check that a new graph gets.
bool takeOmission() {
  std::lock_guard lock(ledger.mutex);
  return ledger.methodToFail == "launchGraph does nothing" && std::exchange(ledger.callsToFailure, 0) > 0;
}

void add(std::multimap<Address, std::size_t>& live, Address at, std::size_t bytes) {
  std::lock_guard lock(ledger.mutex);
  live.emplace(at, bytes);
}

void remove(std::multimap<Address, std::size_t>& live, Address at) {
  std::lock_guard lock(ledger.mutex);
  if (auto oldest = live.lower_bound(at); oldest != live.end() && oldest->first == at) live.erase(oldest);
}

struct HostCall {
  void (*function)(void*);
  void* data;

  static void run(void* self) {
    std::unique_ptr<HostCall> call(static_cast<HostCall*>(self));
    insideHostFunction = true;
    call->function(call->data);
    insideHostFunction = false;
    std::lock_guard lock(ledger.mutex);
    ledger.totals.hostFunctionsReturned++;
  }
};

struct Graph {
  GraphHandle inner;
  std::vector<std::size_t> places;  // of each node, in the inner graph
};

Graph& graphOf(GraphHandle handle) { return *reinterpret_cast<Graph*>(handle); }

class Inspector final : public Driver {
 public:
  explicit Inspector(std::unique_ptr<Driver> inner) : inner_(std::move(inner)) {}

  Address allocate(std::size_t bytes, StreamHandle stream) override {
    Address address = pass(__func__).allocate(bytes, stream);
    add(ledger.allocations, address, bytes);
    return address;
  }
  void free(Address address, StreamHandle stream) override {
    pass(__func__).free(address, stream);
    remove(ledger.allocations, address);
  }
  void trimMemory(std::size_t keepBytes) override { pass(__func__).trimMemory(keepBytes); }

  void adopt(Address address, std::size_t bytes) override { pass(__func__).adopt(address, bytes); }
  void disown(Address address, std::size_t bytes) noexcept override { inner_->disown(address, bytes); }

  void registerHost(void* host, std::size_t bytes) override {
    pass(__func__).registerHost(host, bytes);
    add(ledger.registrations, reinterpret_cast<Address>(host), bytes);
  }
  void unregisterHost(void* host) override {
    pass(__func__).unregisterHost(host);
    remove(ledger.registrations, reinterpret_cast<Address>(host));
  }
  std::optional<Address> mapHost(const void* host) override { return pass(__func__).mapHost(host); }

  StreamHandle createStream(Priority priority, bool blocking) override {
    return pass(__func__).createStream(priority, blocking);
  }
  StreamHandle legacyStream() override { return inner_->legacyStream(); }  // a constant, which cannot fail
  bool isIdle(StreamHandle stream) override { return pass(__func__, stream).isIdle(stream); }

  EventHandle createEvent(bool timed) override { return pass(__func__).createEvent(timed); }
  void destroyEvent(EventHandle event) override { pass(__func__).destroyEvent(event); }
  void record(EventHandle event, StreamHandle stream) override { pass(__func__).record(event, stream); }
  void wait(EventHandle event, StreamHandle stream) override { pass(__func__).wait(event, stream); }
  bool isDone(EventHandle event) override { return pass(__func__, event).isDone(event); }
  double elapsedMs(EventHandle earlier, EventHandle later) override { return pass(__func__).elapsedMs(earlier, later); }

  void copy(const Copy& it, StreamHandle stream) override { pass(__func__).copy(it, stream); }
  void fill(const Fill& it, StreamHandle stream) override { pass(__func__).fill(it, stream); }
  void wordOps(const WordOp* ops, std::size_t count, StreamHandle stream) override {
    pass(__func__).wordOps(ops, count, stream);
  }
  void hostFunction(void (*function)(void*), void* data, StreamHandle stream) override {
    auto call = std::make_unique<HostCall>(HostCall{function, data});
    pass(__func__).hostFunction(HostCall::run, call.get(), stream);
    call.release();
    std::lock_guard lock(ledger.mutex);
    ledger.totals.hostFunctionsQueued++;
    ledger.hostFunctions.insert(function);
  }

  Module load(const Image& image) override { return pass(__func__).load(image); }
  void unload(const Module& module) noexcept override { inner_->unload(module); }
  unsigned maxBlocks(FunctionHandle function, unsigned threads, unsigned sharedBytes) override {
    return pass(__func__).maxBlocks(function, threads, sharedBytes);
  }
  void launch(const Launch& it, StreamHandle stream) override { pass(__func__).launch(it, stream); }

  bool graphsTakeMoves() override { return inner_->graphsTakeMoves(); }  // a constant
  // Runs the branches one after another, last first: an order that is allowed, and that shows a missed dependency.
  GraphHandle createGraph(const std::vector<GraphNode>& nodes) override {
    std::vector<std::size_t> order(nodes.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return nodes[a].branch > nodes[b].branch; });
    auto graph = std::make_unique<Graph>(Graph{nullptr, order});
    std::vector<GraphNode> chain;
    for (std::size_t index : order) {
      graph->places[index] = chain.size();
      chain.push_back({nodes[index].work, 0});
    }
    graph->inner = pass(__func__).createGraph(chain);
    std::lock_guard lock(ledger.mutex);
    ledger.totals.graphNodes += nodes.size();
    ledger.totals.graphsWithBranches += nodes[order.front()].branch > 0;
    return reinterpret_cast<GraphHandle>(graph.release());
  }
  void updateGraph(GraphHandle graph, std::size_t node, const GraphWork& work) override {
    pass(__func__).updateGraph(graphOf(graph).inner, graphOf(graph).places[node], work);
  }
  void launchGraph(GraphHandle graph, StreamHandle stream) override {
    if (takeOmission()) return;
    pass(__func__).launchGraph(graphOf(graph).inner, stream);
  }
  void destroyGraph(GraphHandle handle) noexcept override {
    std::unique_ptr<Graph> graph(&graphOf(handle));
    inner_->destroyGraph(graph->inner);
    std::lock_guard lock(ledger.mutex);
    ledger.totals.graphNodes -= graph->places.size();
  }

  // So that the logic around captures can be tested on the CPU device.
  bool wantsCaptures() override { return true; }
  Capture capture(StreamHandle stream, const std::function<void()>& queue) override {
    Capture made = pass(__func__).capture(stream, queue);
    made.graph = reinterpret_cast<GraphHandle>(new Graph{made.graph, {0}});
    std::lock_guard lock(ledger.mutex);
    ledger.totals.graphNodes++;
    return made;
  }
  bool isAllocated(const Allocation& allocation) override { return pass(__func__).isAllocated(allocation); }

  void callLibrary(const std::function<void()>& call, bool stalls) override {
    pass(__func__).callLibrary(call, stalls);
  }
  std::uint64_t context() override { return inner_->context(); }  // a constant
  void runOnHost(HostWork work, StreamHandle stream) override { pass(__func__).runOnHost(std::move(work), stream); }

  void flushOutput() override { pass(__func__).flushOutput(); }

 private:
  Driver& pass(const char* method, const void* polled = nullptr) {
    count(method, polled);
    return *inner_;
  }

  const std::unique_ptr<Driver> inner_;
};

}  // namespace

bool isOn() {
  static const bool on = [] {
    const char* setting = std::getenv("PINRING_INSPECT");
    return setting && std::string(setting) == "1";
  }();
  return on;
}

std::unique_ptr<Driver> wrap(std::unique_ptr<Driver> driver) { return std::make_unique<Inspector>(std::move(driver)); }

Report report() {
  std::lock_guard lock(ledger.mutex);
  Report now = ledger.totals;
  now.allocations = ledger.allocations.size();
  now.registrations = ledger.registrations.size();
  now.hostFunctionKinds = ledger.hostFunctions.size();
  for (auto& [address, bytes] : ledger.allocations) now.allocatedBytes += bytes;
  for (auto& [address, bytes] : ledger.registrations) now.registeredBytes += bytes;
  return now;
}

void failCall(std::uint64_t n, const std::string& method, std::uint64_t again) {
  std::lock_guard lock(ledger.mutex);
  ledger.callsToFailure = n;
  ledger.callsToNextFailure = again;
  ledger.methodToFail = method;
  ledger.totals.calls.clear();
  ledger.totals.failed.clear();
  ledger.polled.clear();
}

}  // namespace pinring::inspect
