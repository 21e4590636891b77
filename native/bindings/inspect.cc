// What tests ask the inspector. Nothing is defined unless it is on.
#include "bindings/env_state.h"
#include "core/device.h"
#include "inspect/inspector.h"

namespace pinring {
namespace {

Napi::Value inspectReport(EnvState& thread, Info) {
  std::size_t leased = 0;
  for (Device* device : Device::allOpen()) {
    device->streams.recycle();
    leased += device->streams.inUse().size() - 1;  // the legacy stream is always listed
  }
  inspect::Report report = inspect::report();
  auto calls = Napi::Object::New(thread.env), all = Napi::Object::New(thread.env);
  for (auto& [method, count] : report.calls) calls.Set(method, static_cast<double>(count));
  all.Set("calls", calls);
  all.Set("failed", report.failed);
  auto set = [&](const char* name, std::uint64_t count) { all.Set(name, static_cast<double>(count)); };
  set("allocations", report.allocations);
  set("allocatedBytes", report.allocatedBytes);
  set("registrations", report.registrations);
  set("registeredBytes", report.registeredBytes);
  set("hostFunctionsQueued", report.hostFunctionsQueued);
  set("hostFunctionsReturned", report.hostFunctionsReturned);
  set("hostFunctionKinds", report.hostFunctionKinds);
  set("callsInHostFunctions", report.callsInHostFunctions);
  set("graphNodes", report.graphNodes);
  set("graphsWithBranches", report.graphsWithBranches);
  set("leasedStreams", leased);
  set("threads", runningThreads());
  return all;
}

Napi::Value inspectFail(EnvState&, Info info) {
  inspect::failCall(sizeOf(info[0]), info[1].IsUndefined() ? "" : stringOf(info[1]),
                    info[2].IsUndefined() ? 0 : sizeOf(info[2]));
  return {};
}

using Answers = std::map<std::string, std::string>;

// Every call here would succeed on any other thread.
Answers tryCalls(Device& device) {
  Driver& driver = device.driver();
  Answers answers;
  auto attempt = [&](const char* method, auto call) {
    try {
      call();
      answers[method] = "allowed";
    } catch (const Error& error) {
      answers[method] = error.cudaName();
    }
  };
  attempt("allocate", [&] { driver.allocate(8, device.service()); });
  attempt("createEvent", [&] { driver.createEvent(false); });
  attempt("createStream", [&] { driver.createStream(Priority::kNormal, false); });
  attempt("hostFunction", [&] { driver.hostFunction([](void*) {}, nullptr, device.service()); });
  attempt("isIdle", [&] { driver.isIdle(device.service()); });
  attempt("mapHost", [&] { driver.mapHost(&answers); });
  return answers;
}

// Calls the driver from inside a pipeline's real host function, and resolves to each method's answer.
Napi::Value inspectCallFromHostFunction(EnvState& thread, Info info) {
  Device& device = deviceOf(info[0]);
  return thread.promise([&](EnvState::Settler settler) {
    auto stream = device.streams.take(Priority::kNormal, false);
    DeviceSlots slots(*stream, {}, {}, {}, [&device, settler] {
      settler.resolve([answers = tryCalls(device)](Napi::Env env) {
        auto all = Napi::Object::New(env);
        for (auto& [method, answer] : answers) all.Set(method, answer);
        return all;
      });
    });
    slots.arm();
    slots.copyOut({});
  });
}

}  // namespace

void defineInspect(Napi::Object exports) {
  if (!inspect::isOn()) return;
  define(exports, "inspectReport", inspectReport);
  define(exports, "inspectFail", inspectFail);
  define(exports, "inspectCallFromHostFunction", inspectCallFromHostFunction);
}

}  // namespace pinring
