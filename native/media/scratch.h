#pragma once

#include "core/device.h"
#include "core/transfer.h"

namespace pinring::images {

// The memory that a stream's helper thread borrows for one group of pictures. Only that thread may use it.
//
// The JPEG engine obeys no stream, so it needs memory that nothing queued still uses. The stream gives its scratch back
// only when its work is done, so any block that it gets is such a one.
class Scratch {
 public:
  Scratch(Stream& on, StreamHandle of, std::size_t bytes)
      : stream(on), handle(of), address(on.device.driver().allocate(rounded(bytes), of)), bytes_(rounded(bytes)) {}
  Scratch(const Scratch&) = delete;

  // Waits for the stream, since it may also run after an error.
  ~Scratch() {
    trimLater(bytes_);
    awaitIdle(stream.device, handle);
    try {
      stream.device.driver().free(address, handle);
    } catch (const Error&) {
      freeAfter(stream.device, address, {});
    }
  }

  // Page-locked memory of Staging::kBlockBytes. It first waits for the stream's work, which may still be reading it.
  const Staging::Span& takeStaging() {
    drain(stream, handle);
    if (!staging_) staging_ = stream.device.staging.takeBlock();
    return *staging_;
  }

  Stream& stream;
  const StreamHandle handle;
  const Address address;

 private:
  // To few sizes, so that the device's heap has the block next time.
  static std::size_t rounded(std::size_t bytes) {
    std::size_t size = 1 << 20;
    while (size < bytes) size += size < (256 << 20) ? size : 64 << 20;
    return size;
  }

  const std::size_t bytes_;
  Staging::Lease staging_;
};

}  // namespace pinring::images
