// Queues copies and fills on a stream, after other streams' uses of the same memory. Any thread may call these, and
// only drain() blocks.
#pragma once

#include "core/device_memory.h"
#include "core/thread_lifetime.h"

namespace pinring {

// A place in a device array or in pinned memory.
struct Place {
  std::shared_ptr<Memory> memory;
  std::size_t offset;

  Use use(Access access, std::size_t bytes) const { return {memory, access, offset, bytes}; }
};

// Ordinary host memory, which is not page-locked. Either it belongs to the thread `owner`, and is touched only while
// that thread lives, or `keep` owns it.
struct Pageable {
  std::uint8_t* host;
  std::shared_ptr<ThreadLifetime> owner;
  std::shared_ptr<void> keep;
};

// Copies the bytes now, so that the caller may change them at once.
Pageable snapshot(const void* host, std::size_t bytes);

void copy(Stream&, const Place& to, const Place& from, std::size_t bytes);
void copy(Stream&, const Place& to, Pageable from, std::size_t bytes);
void copy(Stream&, Pageable to, const Place& from, std::size_t bytes);
void fill(Stream&, const Place& to, std::uint64_t pattern, unsigned elementBytes, std::size_t count);

// These two wait for no other stream. Use them for new memory, or where the caller orders the streams itself.
void enqueueUpload(Stream&, Address to, Pageable from, std::size_t bytes);
void enqueueZero(Stream&, Address to, std::size_t bytes);

// Copies to pageable memory after the stream's work so far, and blocks until that is done.
void download(Device&, StreamHandle, std::uint8_t* to, Address from, std::size_t bytes);

// Blocks until the device has done all that the driver has of this stream. Only its helper thread may call this.
void drain(Stream&, StreamHandle);

}  // namespace pinring
