#include "media/images.h"

#include <unistd.h>

#include <cstring>

#include "core/host_memory.h"
#include "media/decode.h"
#include "media/nvjpeg.h"
#include "media/turbojpeg.h"

namespace pinring::images {
namespace {

constexpr std::size_t kGroupFiles = 4096;

// Files that are decoded together, and the images to make of them.
struct Group {
  struct Wanted {
    std::size_t file, index;  // in the group, and in the batch's results
  };
  std::vector<Input> files;
  std::vector<Wanted> images;
  std::size_t bytes = 0;
};

// PPM needs no decoding. Its samples go to the device through a staging block, many small files at a time.
void uploadPpms(Scratch& scratch, const std::vector<Input>& files) {
  Staging::Span block{};
  std::size_t used = Staging::kBlockBytes;
  for (const Input& file : files) {
    const std::string_view samples = file.ppm.samples;
    for (std::size_t at = 0, piece; at < samples.size(); at += piece, used += piece) {
      if (used + 1 >= Staging::kBlockBytes) {
        block = scratch.takeStaging();
        used = 0;
      }
      piece = std::min(samples.size() - at, (Staging::kBlockBytes - used) / 2 * 2);  // whole samples of two bytes
      if (file.ppm.maxValue > 255) {
        swab(&samples[at], block.host + used, piece);
      } else {
        std::memcpy(block.host + used, &samples[at], piece);
      }
      scratch.stream.device.driver().copy({file.to + at, block.address + used, piece}, scratch.handle);
    }
  }
}

void runGroup(Stream& stream, StreamHandle handle, const Batch& batch, Group& group) {
  std::size_t bytes = Resizer::kTableBytes;
  for (const Input& file : group.files) bytes += file.room();
  Scratch scratch(stream, handle, bytes);
  Address next = scratch.address + Resizer::kTableBytes;
  for (Input& file : group.files) {
    file.to = next;
    next += file.room();
  }
  decodeAll(*batch.reader, batch.preferHardware, group.files);
  uploadPpms(scratch, group.files);

  std::vector<Picture> pictures;
  for (auto [at, index] : group.images) {
    const Input& file = group.files[at];
    const Region* region = batch.regions.empty() ? nullptr : &batch.regions[index];
    Picture picture = file.reason() == Reason::kNone ? place(file.source(), region, batch.resizer.target) : Picture{};
    picture.index = index;
    picture.reason = static_cast<unsigned>(file.reason());
    pictures.push_back(picture);
  }
  batch.resizer.launch(scratch, pictures, batch.results);
}

std::string_view fileAt(const Batch& batch, const std::uint8_t* values, const std::uint8_t* offsets, std::size_t i) {
  std::int32_t range[2];
  std::memcpy(range, offsets + i * sizeof *range, sizeof range);
  if (range[0] < 0 || range[1] < range[0] || static_cast<std::size_t>(range[1]) > batch.valueBytes) {
    throw Error(code::kRange, "decode()'s offsets must rise, from 0 to at most the " +
                                  std::to_string(batch.valueBytes) + " values. File " + std::to_string(i) +
                                  " is from " + std::to_string(range[0]) + " to " + std::to_string(range[1]) + ".");
  }
  return {reinterpret_cast<const char*>(values) + range[0], static_cast<std::size_t>(range[1] - range[0])};
}

// Takes the images in the order of their files, so that each file is decoded once, and only if it is wanted.
void run(Stream& stream, StreamHandle handle, const Batch& batch, const std::uint8_t* values,
         const std::uint8_t* offsets) {
  std::vector<std::pair<std::size_t, std::size_t>> order;
  for (std::size_t i = 0; i < batch.images(); i++) {
    order.emplace_back(batch.regions.empty() ? i : static_cast<std::size_t>(batch.regions[i].image), i);
  }
  std::sort(order.begin(), order.end());

  Group group;
  for (std::size_t i = 0; i < order.size(); i++) {
    if (i == 0 || order[i].first != order[i - 1].first) {
      Input file(fileAt(batch, values, offsets, order[i].first), batch.maxPixels);
      const std::size_t bytes = file.memoryOn(stream.device.family);
      if (group.files.size() == kGroupFiles || (group.bytes > 0 && group.bytes + bytes > kGroupBytes)) {
        runGroup(stream, handle, batch, group);
        group = {};
      }
      group.files.push_back(std::move(file));
      group.bytes += bytes;
    }
    group.images.push_back({group.files.size() - 1, order[i].second});
  }
  runGroup(stream, handle, batch, group);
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
  nvjpeg::open(path);
  return nvjpeg::usesEngine(device, preferHardware);
}

VerdictPtr enqueueDecode(Stream& stream, const Batch& batch) {
  auto reservation = stream.device.parking.reserve("Decoding images");
  auto values = onHost(stream, batch.values, batch.valueBytes);
  const std::size_t offsetBytes = (batch.files + 1) * sizeof(std::int32_t);
  auto offsets = onHost(stream, batch.offsets, offsetBytes);
  // A slot is only kept alive: to be ordered with it, decoding would wait for the work on the chunks before.
  const auto& [pixels, ok, reasons, geometry] = batch.results;
  const std::size_t count = batch.images();
  Use uses[] = {batch.values.use(Access::kWord, batch.valueBytes),
                batch.offsets.use(Access::kWord, offsetBytes),
                pixels.use(Access::kOverwrite, count * batch.resizer.imageBytes()),
                ok.use(Access::kOverwrite, count),
                reasons.use(Access::kOverwrite, count),
                geometry.use(Access::kOverwrite, count * sizeof(Picture::geometry))};
  // After a failure the results still hold an earlier call's pictures, so the verdict keeps anyone from reading them.
  auto verdict = std::make_shared<Verdict>();
  auto work = [&stream, batch, values, offsets, reservation, verdict](StreamHandle handle) {
    try {
      run(stream, handle, batch, values.get(), offsets.get());
      verdict->pass();
    } catch (...) {
      verdict->fail(currentError());
      throw;
    }
  };
  Command command = stalling(8, std::move(work), uses);
  command.verdict = verdict;
  stream.enqueue(command);
  return verdict;
}

}  // namespace pinring::images
