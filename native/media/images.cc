#include "media/images.h"

#include <cstring>

#include "core/host_memory.h"
#include "media/decode.h"
#include "media/nvjpeg.h"
#include "media/turbojpeg.h"

namespace pinring::images {
namespace {

constexpr std::size_t kGroupFiles = 4096, kTableBytes = kGroupFiles * sizeof(Picture);

// Device memory for one group. The JPEG engine obeys no stream, so it needs a block that nothing queued still uses.
// This stream gives a block back only when it is idle, so any that it gets is such a one.
class Scratch {
 public:
  Scratch(Device& device, StreamHandle handle, std::size_t bytes)
      : address(device.driver().allocate(bytes, handle)), driver_(device.driver()), handle_(handle), bytes_(bytes) {}
  Scratch(const Scratch&) = delete;

  ~Scratch() {
    auto tryFree = [&driver = driver_, handle = handle_, at = address] {
      try {
        driver.free(at, handle);
        return true;
      } catch (const Error& error) {
        return error.is(code::kFault);
      }
    };
    if (!tryFree()) watch(tryFree);
    trimLater(bytes_);
  }

  const Address address;

 private:
  Driver& driver_;
  const StreamHandle handle_;
  const std::size_t bytes_;
};

// Decodes and resizes `files`, of which the first is number `first` of the batch.
void runGroup(Stream& stream, StreamHandle handle, const Batch& batch, std::vector<Input>& files, std::size_t first) {
  Device& device = stream.device;
  Driver& driver = device.driver();
  std::size_t bytes = kTableBytes, rounded = bytes;
  for (auto& file : files) bytes += file.room();
  // So that the device's heap has the block next time.
  while (rounded < bytes) rounded += rounded < kGroupBytes ? rounded : 64 << 20;

  const Scratch scratch(device, handle, rounded);
  const Address table = scratch.address;
  Address next = table + kTableBytes;
  for (auto& file : files) {
    file.to = next;
    next += file.room();
  }
  decodeAll(*batch.reader, batch.preferHardware, files);

  drain(stream, handle);
  auto block = device.staging.takeBlock();
  auto* picture = reinterpret_cast<Picture*>(block->host);
  for (auto& file : files) {
    auto narrow = [](unsigned number) { return static_cast<unsigned short>(number); };
    *picture = {};
    if (file.isDecoded) {
      *picture = {file.to, narrow(file.jpeg.width), narrow(file.jpeg.height), narrow(file.jpeg.orientation),
                  file.isPlanar};
    }
    picture++;
  }
  driver.copy({table, block->address, files.size() * sizeof(Picture)}, handle);

  constexpr unsigned kBlock = 256;
  const unsigned area = batch.target.width * batch.target.height;
  auto at = [&](const Place& place, std::size_t fileBytes) {
    return place.memory->addressOn(device) + place.offset + first * fileBytes;
  };
  const struct {
    Address table, pixels, ok;
    Target target;
  } arguments{table, at(batch.pixels, std::size_t{3} * area * batch.target.elementBytes), at(batch.ok, 1),
              batch.target};
  const Shape shape{{(area + kBlock - 1) / kBlock, static_cast<unsigned>(files.size()), 1}, {kBlock, 1, 1}, 0};
  const auto* packed = reinterpret_cast<const std::uint8_t*>(&arguments);
  batch.resize->launch({batch.resize.get(), shape, packed, sizeof arguments}, handle, true);
  drain(stream, handle);
}

void run(Stream& stream, StreamHandle handle, const Batch& batch, const std::uint8_t* values,
         const std::uint8_t* offsets) {
  std::vector<Input> group;
  std::size_t groupBytes = 0;
  for (std::size_t i = 0; i < batch.files; i++) {
    std::int32_t range[2];
    std::memcpy(range, offsets + i * sizeof *range, sizeof range);
    if (range[0] < 0 || range[1] < range[0] || static_cast<std::size_t>(range[1]) > batch.valueBytes) {
      throw Error(code::kRange, "decode()'s offsets must rise, from 0 to at most the " +
                                    std::to_string(batch.valueBytes) + " values. File " + std::to_string(i) +
                                    " is from " + std::to_string(range[0]) + " to " + std::to_string(range[1]) + ".");
    }
    const auto* start = reinterpret_cast<const char*>(values) + range[0];
    Input file({start, static_cast<std::size_t>(range[1] - range[0])}, batch.maxPixels);
    const std::size_t bytes = file.memoryOn(stream.device.family);
    if (group.size() == kGroupFiles || (groupBytes > 0 && groupBytes + bytes > kGroupBytes)) {
      runGroup(stream, handle, batch, group, i - group.size());
      group.clear();
      groupBytes = 0;
    }
    group.push_back(std::move(file));
    groupBytes += bytes;
  }
  if (!group.empty()) runGroup(stream, handle, batch, group, batch.files - group.size());
}

// The bytes where a helper thread can read them, once the stream has come this far.
std::shared_ptr<const std::uint8_t> onHost(Stream& stream, const Place& place, std::size_t bytes) {
  if (auto slot = std::dynamic_pointer_cast<HostMemory>(place.memory)) return {slot, slot->host + place.offset};
  std::shared_ptr<std::uint8_t[]> kept(new std::uint8_t[bytes]);
  if (bytes > 0) copy(stream, Pageable{kept.get(), nullptr, kept}, place, bytes);
  return {kept, kept.get()};
}

}  // namespace

bool openLibrary(Device& device, const std::string& path, bool preferHardware) {
  if (device.family == Family::kCpu) {
    turbojpeg::open(path);
    return false;
  }
  auto reservation = device.parking.reserve("Starting nvJPEG");
  return nvjpeg::open(path, device, preferHardware);
}

void enqueueDecode(Stream& stream, const Batch& batch) {
  auto reservation = stream.device.parking.reserve("Decoding images");
  auto values = onHost(stream, batch.values, batch.valueBytes);
  auto offsets = onHost(stream, batch.offsets, (batch.files + 1) * sizeof(std::int32_t));
  // A slot is only kept alive: to be ordered with it, decoding would wait for the work on the chunks before.
  Use uses[] = {{batch.values.memory, Access::kWord},
                {batch.offsets.memory, Access::kWord},
                {batch.pixels.memory, Access::kWrite},
                {batch.ok.memory, Access::kWrite}};
  auto work = [&stream, batch, values, offsets, reservation](StreamHandle handle) {
    run(stream, handle, batch, values.get(), offsets.get());
  };
  stream.enqueue(stalling(8, std::move(work), uses));
}

}  // namespace pinring::images
