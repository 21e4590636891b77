// Watches every driver call, and fails one on request. It is in place only when the process starts with
// PINRING_INSPECT=1. All devices share one ledger. Any thread.
#pragma once

#include <map>

#include "driver.h"

namespace pinring::inspect {

struct Report {
  // By method, since the last failCall(). Polls of one handle with no other call between them count as one, so that
  // the numbers hardly depend on the machine's speed.
  std::map<std::string, std::uint64_t> calls;
  std::string failed;  // the method whose call failCall() has failed, once it has
  std::size_t allocations = 0, allocatedBytes = 0, registrations = 0, registeredBytes = 0;
  std::uint64_t hostFunctionsQueued = 0, hostFunctionsReturned = 0;
  std::size_t hostFunctionKinds = 0;  // different addresses of code
  std::uint64_t callsInHostFunctions = 0;
  std::uint64_t graphNodes = 0, graphsWithBranches = 0;  // the nodes that live, and the graphs that were ever built
};

bool isOn();
std::unique_ptr<Driver> wrap(std::unique_ptr<Driver>);
Report report();
// Starts counting again. The nth call from now, of `method` or else of any, fails without reaching the driver. 0: none.
// Unless `again` is 0, one more fails that many calls later.
void failCall(std::uint64_t n, const std::string& method, std::uint64_t again);

}  // namespace pinring::inspect
