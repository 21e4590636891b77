#include "core/transfer.h"

#include <algorithm>
#include <cstring>

#include "core/device.h"

namespace pinring {
namespace {

constexpr std::size_t kPieceBytes = Staging::kBlockBytes / 2;

void copyPageable(const Pageable& side, void* to, const void* from, std::size_t bytes) {
  auto move = [&] { std::memcpy(to, from, bytes); };
  if (!side.owner) return move();
  if (!side.owner->whileAlive(move)) throw Error(code::kClosed, "A thread ended in the middle of its copy.");
}

// Copies pageable memory in pieces, through the two halves of a staging block. The host works on one half while the
// device works on the other.
void stage(Stream& stream, StreamHandle handle, Address device, const Pageable& side, std::size_t bytes, bool upload) {
  drain(stream, handle);
  auto block = stream.device.staging.takeBlock();
  Driver& driver = stream.device.driver();
  StreamPoint halves[2] = {{stream, false}, {stream, false}};
  std::size_t pieces = (bytes + kPieceBytes - 1) / kPieceBytes;
  auto sizeOf = [&](std::size_t piece) { return std::min(kPieceBytes, bytes - piece * kPieceBytes); };
  try {
    for (std::size_t piece = 0; piece < pieces + 2; piece++) {
      std::size_t half = piece % 2 * kPieceBytes, at = piece * kPieceBytes;
      if (piece >= 2) {
        halves[piece % 2].await();
        if (!upload) copyPageable(side, side.host + at - 2 * kPieceBytes, block->host + half, sizeOf(piece - 2));
      }
      if (piece >= pieces) continue;
      if (upload) {
        copyPageable(side, block->host + half, side.host + at, sizeOf(piece));
        driver.copy({device + at, block->address + half, sizeOf(piece)}, handle);
      } else {
        driver.copy({block->address + half, device + at, sizeOf(piece)}, handle);
      }
      halves[piece % 2].record(handle);
    }
  } catch (const Error&) {
    halves[0].finishWithoutEvent(handle);  // the device must be done with the block before it is given back
    throw;
  }
}

void enqueueStaged(Stream& stream, Address device, Pageable side, std::size_t bytes, bool upload, Uses uses) {
  auto run = [&stream, device, side = std::move(side), bytes, upload](StreamHandle handle) {
    stage(stream, handle, device, side, bytes, upload);
  };
  stream.enqueue(stalling(8, std::move(run), uses));
}

// Returns the address at which the stream's copies reach this place. They reach every device of the same family.
// Returns nothing for a CPU device's array on a GPU's stream, since to a GPU that is pageable memory.
std::optional<Address> reach(Stream& stream, const Place& place) {
  auto* array = dynamic_cast<DeviceMemory*>(place.memory.get());
  if (!array) return place.memory->addressOn(stream.device) + place.offset;
  if (array->device.family == stream.device.family) return array->address + place.offset;
  if (array->device.family == Family::kCuda) array->addressOn(stream.device);  // throws
  return std::nullopt;
}

Pageable asPageable(const Place& place) {
  auto address = static_cast<DeviceMemory&>(*place.memory).address + place.offset;
  return {reinterpret_cast<std::uint8_t*>(address), nullptr, nullptr};
}

}  // namespace

void drain(Stream& stream, StreamHandle handle) {
  StreamPoint end(stream, false);
  end.record(handle);
  end.await();
}

void download(Device& device, StreamHandle stream, std::uint8_t* to, Address from, std::size_t bytes) {
  awaitIdle(device, stream);
  auto block = device.staging.takeBlock();
  for (std::size_t at = 0; at < bytes; at += Staging::kBlockBytes) {
    std::size_t piece = std::min(Staging::kBlockBytes, bytes - at);
    device.driver().copy({block->address, from + at, piece}, stream);
    if (!awaitIdle(device, stream)) throw Error(code::kClosed, "The device has stopped.");
    std::memcpy(to + at, block->host, piece);
  }
}

Pageable snapshot(const void* host, std::size_t bytes) {
  std::shared_ptr<std::uint8_t[]> kept(new std::uint8_t[bytes]);
  if (bytes > 0) std::memcpy(kept.get(), host, bytes);
  return {kept.get(), nullptr, kept};
}

void enqueueUpload(Stream& stream, Address to, Pageable from, std::size_t bytes) {
  enqueueStaged(stream, to, std::move(from), bytes, true, {});
}

void enqueueZero(Stream& stream, Address to, std::size_t bytes) {
  unsigned width = (to | bytes) % 4 == 0 ? 4 : 1;
  stream.enqueue({Fill{to, 0, width, bytes / width}});
}

void copy(Stream& stream, const Place& to, const Place& from, std::size_t bytes) {
  // JavaScript cannot check for overlap, since a handle that was opened twice looks like two arrays there.
  std::size_t distance = std::max(to.offset, from.offset) - std::min(to.offset, from.offset);
  if (to.memory == from.memory && distance < bytes) {
    if (distance == 0) return;
    throw Error(code::kRange, "write() cannot copy between overlapping parts of one array.");
  }
  auto target = reach(stream, to), source = reach(stream, from);
  Use uses[] = {to.use(Access::kOverwrite, bytes), from.use(Access::kRead, bytes)};
  if (target && source) {
    stream.enqueue({Copy{*target, *source, bytes}, uses});
  } else {
    enqueueStaged(stream, target ? *target : source.value(), asPageable(target ? from : to), bytes, target.has_value(),
                  uses);
  }
}

void copy(Stream& stream, const Place& to, Pageable from, std::size_t bytes) {
  Use uses[] = {to.use(Access::kOverwrite, bytes)};
  enqueueStaged(stream, to.memory->addressOn(stream.device) + to.offset, std::move(from), bytes, true, uses);
}

void copy(Stream& stream, Pageable to, const Place& from, std::size_t bytes) {
  Use uses[] = {{from.memory, Access::kRead}};
  enqueueStaged(stream, from.memory->addressOn(stream.device) + from.offset, std::move(to), bytes, false, uses);
}

void fill(Stream& stream, const Place& to, std::uint64_t pattern, unsigned elementBytes, std::size_t count) {
  Use uses[] = {to.use(Access::kOverwrite, count * elementBytes)};
  stream.enqueue({Fill{to.memory->addressOn(stream.device) + to.offset, pattern, elementBytes, count}, uses});
}

}  // namespace pinring
