#include "media/images.h"

#include <cstring>
#include <future>

#include "core/host_memory.h"
#include "cpu/machine.h"
#include "idle_threads.h"
#include "media/nvjpeg.h"
#include "media/turbojpeg.h"

namespace pinring::images {
namespace {

using namespace std::chrono_literals;
using Files = std::vector<std::optional<JpegFile>>;

// A batch is decoded in groups of at most this much, unless one file is larger, which bounds the memory that it takes.
constexpr std::size_t kGroupBytes = 255 << 20, kGroupFiles = 4096;
constexpr std::size_t kTableBytes = kGroupFiles * sizeof(Picture);

IdleThreads& decoders = *new IdleThreads(spawn, "pinring jpeg", 200ms);

std::size_t roomFor(const std::optional<JpegFile>& file) { return file ? (3 * file->pixels() + 255) / 256 * 256 : 0; }

// Reads on from each file's header, and gives those that prove whole.
std::vector<JpegFile*> wholeOnes(const std::vector<JpegFile*>& files) {
  std::vector<JpegFile*> kept;
  for (JpegFile* file : files) {
    auto whole = parseJpeg(file->data, file->bytes, JpegPart::kAll);
    // A producer that wrongly writes to a published slot could have changed the size that its room was made for.
    if (!whole || whole->width != file->width || whole->height != file->height) continue;
    whole->to = file->to;
    kept.push_back(&(*file = *whole));
  }
  return kept;
}

// Shares the files among as many threads as their work pays for, this one included.
void decodeAll(const Batch& batch, Files& files) {
  Device& device = batch.reader->device;
  const bool onGpu = device.family == Family::kCuda;
  // The host does most of the work for a progressive file.
  auto workOf = [&](const JpegFile& file) { return file.bytes * (onGpu && file.isProgressive ? 16 : 1); };
  std::size_t work = 0, count = 0;
  for (auto& file : files) {
    work += file ? workOf(*file) : 0;
    count += file.has_value();
  }
  if (count == 0) return;
  const std::size_t threadWork = onGpu ? 3 << 20 : 32 << 10, most = onGpu ? 4 : cpu::coreCount();
  std::vector<std::vector<JpegFile*>> shares(std::clamp<std::size_t>(work / threadWork, 1, std::min(most, count)));
  std::vector<std::size_t> loads(shares.size());
  for (auto& file : files) {
    if (!file) continue;
    auto least = std::min_element(loads.begin(), loads.end());
    *least += workOf(*file);
    shares[least - loads.begin()].push_back(&*file);
  }

  auto decode = [&](std::size_t share) {
    auto whole = wholeOnes(shares[share]);
    onGpu ? nvjpeg::decode(*batch.reader, batch.preferHardware, whole) : turbojpeg::decode(whole);
  };
  // They use this frame, so it waits for them even when it throws.
  struct Started : std::vector<std::shared_future<void>> {
    ~Started() {
      for (auto& result : *this) result.wait();
    }
  } started;
  started.reserve(shares.size());
  for (std::size_t share = 1; share < shares.size(); share++) {
    auto task = std::make_shared<std::packaged_task<void()>>([&decode, share] { decode(share); });
    auto result = task->get_future();
    decoders.run([task] { (*task)(); });
    started.push_back(std::move(result));
  }
  decode(0);
  for (auto& result : started) result.get();
}

// Decodes and resizes `files`, of which the first is number `first` of the batch.
void runGroup(Stream& stream, StreamHandle handle, const Batch& batch, Files& files, std::size_t first) {
  Device& device = stream.device;
  Driver& driver = device.driver();
  std::size_t bytes = kTableBytes, rounded = bytes;
  for (auto& file : files) bytes += roomFor(file);
  while (rounded < bytes) rounded *= 2;  // so that the device's heap has the block next time

  // This stream frees a block only when it is idle, so nothing queued still uses the one that it gets.
  const Address table = driver.allocate(rounded, handle);
  std::shared_ptr<void> scratch(nullptr, [&](void*) {
    try {
      driver.free(table, handle);
    } catch (const Error&) {
      // The device has faulted.
    }
  });
  Address next = table + kTableBytes;
  for (auto& file : files) {
    if (file) file->to = next;
    next += roomFor(file);
  }
  decodeAll(batch, files);

  drain(stream, handle);
  auto block = device.staging.takeBlock();
  auto* picture = reinterpret_cast<Picture*>(block->host);
  for (auto& file : files) {
    auto narrow = [](unsigned number) { return static_cast<unsigned short>(number); };
    *picture = {};
    if (file && file->isDecoded) {
      *picture = {file->to, narrow(file->width), narrow(file->height), narrow(file->orientation), file->isPlanar};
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
  Files group;
  std::size_t groupBytes = 0;
  for (std::size_t i = 0; i < batch.files; i++) {
    std::int32_t range[2];
    std::memcpy(range, offsets + i * sizeof *range, sizeof range);
    if (range[0] < 0 || range[1] < range[0] || static_cast<std::size_t>(range[1]) > batch.valueBytes) {
      throw Error(code::kRange, "decode()'s offsets must rise, from 0 to at most the " +
                                    std::to_string(batch.valueBytes) + " values. File " + std::to_string(i) +
                                    " is from " + std::to_string(range[0]) + " to " + std::to_string(range[1]) + ".");
    }
    auto file = parseJpeg(values + range[0], range[1] - range[0], JpegPart::kHeader);
    if (file && file->pixels() > batch.maxPixels) file.reset();
    if (group.size() == kGroupFiles || (groupBytes > 0 && groupBytes + roomFor(file) > kGroupBytes)) {
      runGroup(stream, handle, batch, group, i - group.size());
      group.clear();
      groupBytes = 0;
    }
    group.push_back(file);
    groupBytes += roomFor(file);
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
