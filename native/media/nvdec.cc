#include "media/nvdec.h"

#include <map>
#include <utility>

#include "core/exit.h"
#include "library.h"

namespace pinring::nvdec {
namespace {

namespace cuvid = nvcuvid;
using Parser = struct OpaqueParser*;
using Handle = struct OpaqueDecoder*;

// Frames are shown this many pictures late, so that the engine has work while one is resized.
constexpr unsigned kDisplayDelay = 2;
// No codec keeps more frames back, even with that delay.
constexpr std::size_t kMaxUnshown = 32;

struct Api {
  int (*capabilities)(cuvid::Capabilities*);
  int (*createParser)(Parser*, cuvid::ParserSettings*);
  int (*parse)(Parser, cuvid::Packet*);
  int (*destroyParser)(Parser);
  int (*createDecoder)(Handle*, cuvid::DecoderSettings*);
  int (*decodePicture)(Handle, void* picture);
  int (*status)(Handle, int surface, cuvid::DecodeStatus*);
  int (*map)(Handle, int surface, Address*, unsigned* pitch, cuvid::MapSettings*);
  int (*unmap)(Handle, Address);
  int (*destroyDecoder)(Handle);

  explicit Api(const Library& library) {
    library.bind(capabilities, "cuvidGetDecoderCaps");
    library.bind(createParser, "cuvidCreateVideoParser");
    library.bind(parse, "cuvidParseVideoData");
    library.bind(destroyParser, "cuvidDestroyVideoParser");
    library.bind(createDecoder, "cuvidCreateDecoder");
    library.bind(decodePicture, "cuvidDecodePicture");
    library.bind(status, "cuvidGetDecodeStatus");
    library.bind(map, "cuvidMapVideoFrame64");
    library.bind(unmap, "cuvidUnmapVideoFrame64");
    library.bind(destroyDecoder, "cuvidDestroyDecoder");
  }
};

const Api& api(const std::string& path = {}) {
  static const Api loaded{Library(path)};
  return loaded;
}

// `blame` is the code for a failure other than of memory.
void check(int result, const char* call, const char* blame = code::kDriver) {
  constexpr int kOutOfMemory = 2;
  if (result == 0) return;
  const std::string text = std::string(call) + " failed with CUDA's error " + std::to_string(result) + ".";
  if (result == kOutOfMemory) throw Error(code::kOutOfMemory, text + " Free some of the GPU's memory.");
  throw Error(blame, text);
}

Error damaged(const std::string& how) { return {code::kVideoFailed, "The GPU's decoder " + how + "."}; }

// Decoding runs ahead of its reader, so it is put off by a parked stream, and not refused.
Parking::Reservation awaitUnparked(Device& device, const ThreadLifetime& owner) {
  for (Backoff backoff;; backoff.pause()) {
    if (auto reservation = device.parking.tryReserve()) return reservation;
    if (owner.isGone()) throw Error(code::kClosed, "The video's reader has ended.");
  }
}

// For a call that may load kernels or free memory. That holds the lock that launches need, and waits for the device,
// which would break a model's capture.
void callAlone(Device& device, const std::function<void()>& call) {
  std::lock_guard alone(device.loading);
  DriverLockGate::Shut shut(device.gate);
  device.driver().callLibrary(call, true);
}

cuvid::Capabilities capabilitiesOf(int codec, int chroma, unsigned extraBits) {
  cuvid::Capabilities found{};
  found.codec = codec, found.chroma = chroma, found.extraBits = extraBits;
  check(api().capabilities(&found), "cuvidGetDecoderCaps");
  return found;
}

int surfaceFormatOf(const cuvid::Format& format) {
  if (format.chroma == cuvid::k444) return format.extraBits > 0 ? cuvid::kYuv444Wide : cuvid::kYuv444;
  return format.extraBits > 0 ? cuvid::kP016 : cuvid::kNv12;
}

void checkSupported(const cuvid::Format& format) {
  const cuvid::Capabilities can = capabilitiesOf(format.codec, format.chroma, format.extraBits);
  if (!can.isSupported || format.chroma == cuvid::k422 || !(can.surfaceFormats >> surfaceFormatOf(format) & 1)) {
    throw Error(code::kUnsupported, "This GPU has no decoder for that.");
  }
  const unsigned width = format.codedWidth, height = format.codedHeight;
  if (width >= can.minWidth && height >= can.minHeight && width <= can.maxWidth && height <= can.maxHeight &&
      width * height / 256 <= can.maxMacroblocks) {
    return;
  }
  auto size = [](unsigned across, unsigned down) { return std::to_string(across) + " x " + std::to_string(down); };
  throw Error(code::kUnsupported, "This GPU decodes that from " + size(can.minWidth, can.minHeight) + " to " +
                                      size(can.maxWidth, can.maxHeight) + " pixels, and not at " + size(width, height) +
                                      ".");
}

bool hasSameSurfaces(const cuvid::Format& one, const cuvid::Format& other) {
  auto key = [](auto& it) { return std::tie(it.codec, it.chroma, it.extraBits, it.codedWidth, it.codedHeight); };
  return key(one) == key(other);
}

// libnvcuvid's parser reads the packets, and calls back: for a new format, for each picture in the order of decoding,
// and for each frame in the order of display. A parser serves one segment, so that nothing stale reaches the next. The
// decoder behind it is slow to open, and is kept while the format allows.
class EngineDecoder final : public Decoder {
 public:
  EngineDecoder(video::FrameResizer resizer, std::shared_ptr<ThreadLifetime> owner)
      : resizer_(std::move(resizer)), device_(resizer_.kernel->device), owner_(std::move(owner)) {}

  ~EngineDecoder() override {
    if (!parser_ && !handle_) return;
    whenUnparked({&device_}, [device = &device_, parser = parser_, handle = handle_] {
      try {
        callAlone(*device, [&] {
          if (parser) api().destroyParser(parser);
          if (handle) api().destroyDecoder(handle);
        });
      } catch (const Error&) {
        // The device has faulted, and frees nothing more.
      }
    });
  }

  std::size_t slotBytes() const override { return resizer_.slotBytes(); }

  Progress decode(const Feed& feed) override {
    feed_ = &feed;
    progress_ = {};
    attempt([&] {
      const auto reservation = awaitUnparked(device_, *owner_);
      if (!stream_) {
        stream_ = device_.streams.take(Priority::kHigh, false);
        stream_->addPoint()->await();  // a new stream has no handle until then
      }
      device_.driver().callLibrary(
          [&] {
            attempt([&] { parseAll(feed); });
            unmap();  // if a frame failed
          },
          false);
    });
    if (progress_.error) {
      unshown_.clear();
      attempt([&] { device_.checkFault(); }, true);  // the library reports a fault as an error of its own
    }
    return progress_;
  }

 private:
  // Keeps the first error, unless this one `overrides`. No exception may pass through the library.
  bool attempt(const std::function<void()>& work, bool overrides = false) noexcept {
    try {
      work();
    } catch (...) {
      if (overrides || !progress_.error) progress_.error = currentError();
    }
    return !progress_.error;
  }

  template <auto kMethod, class Argument>
  static int callBack(void* owner, Argument* argument) {
    auto& self = *static_cast<EngineDecoder*>(owner);
    int result = 0;
    if (!self.progress_.error) self.attempt([&] { result = (self.*kMethod)(argument); });
    return result;
  }

  void startSegment(int codec) {
    if (parser_) api().destroyParser(std::exchange(parser_, nullptr));
    unshown_.clear();
    hasPictures_ = false;
    cuvid::ParserSettings settings{};
    settings.codec = codec;
    settings.surfaces = 1;  // onSequence() gives the real number
    settings.displayDelay = kDisplayDelay;
    settings.owner = this;
    settings.onSequence = callBack<&EngineDecoder::onSequence, cuvid::Format>;
    settings.onPicture = callBack<&EngineDecoder::onPicture, void>;
    settings.onDisplay = callBack<&EngineDecoder::onDisplay, cuvid::Display>;
    check(api().createParser(&parser_, &settings), "cuvidCreateVideoParser");
  }

  void parseAll(const Feed& feed) {
    if (feed.isFirst) startSegment(feed.codec);
    if (!parser_) throw Error(code::kRange, "A segment has no start.");
    for (const Packet& packet : feed.packets) {
      unshown_.emplace(packet.rank, packet.slot);
      parse({cuvid::kHasTimestamp, packet.bytes.size(), packet.bytes.data(), packet.rank});
    }
    if (feed.isLast) parse({cuvid::kEndOfStream, 0, nullptr, 0});
    if (unshown_.size() > (feed.isLast ? 0 : kMaxUnshown)) {
      throw damaged("found no frame in " + std::to_string(unshown_.size()) + " packets");
    }
  }

  void parse(cuvid::Packet packet) {
    if (isStopping()) throw Error(code::kClosed, "The process is exiting.");
    const int result = api().parse(parser_, &packet);
    if (progress_.error) throw *progress_.error;  // the parser does not always pass a callback's failure on
    check(result, "cuvidParseVideoData", code::kVideoFailed);
  }

  // Returns how many surfaces the parser may use.
  int onSequence(cuvid::Format* format) {
    constexpr unsigned kMostSurfaces = 32, kEnoughSurfaces = 20;
    const unsigned least = format->minSurfaces ? format->minSurfaces : kEnoughSurfaces;
    if (!handle_ || !hasSameSurfaces(*format, format_) || least > surfaces_ ||
        (!hasPictures_ && least + kDisplayDelay > surfaces_)) {
      // A new decoder would lack the frames that the next ones refer to.
      if (hasPictures_) throw Error(code::kUnsupported, "Its size changes at a frame that is not a key frame.");
      checkSupported(*format);
      openDecoder(*format, std::min(least + kDisplayDelay + 1, kMostSurfaces));
    }
    format_ = *format;
    if (format_.left < 0 || format_.top < 0 || format_.right <= format_.left || format_.bottom <= format_.top ||
        unsigned(format_.right) > format_.codedWidth || unsigned(format_.bottom) > format_.codedHeight) {
      throw damaged("found that a frame is cropped to outside itself");
    }
    return surfaces_;
  }

  // It gives frames at their coded size. Cropping is left to the kernel, since the library would scale an odd size.
  void openDecoder(const cuvid::Format& format, unsigned surfaces) {
    cuvid::DecoderSettings settings{};
    settings.width = settings.maxWidth = settings.targetWidth = format.codedWidth;
    settings.height = settings.maxHeight = settings.targetHeight = format.codedHeight;
    settings.surfaces = surfaces_ = surfaces;
    settings.codec = format.codec;
    settings.chroma = format.chroma;
    settings.flags = cuvid::kPreferEngines;
    settings.extraBits = format.extraBits;
    settings.surfaceFormat = surfaceFormatOf(format);
    settings.mappedSurfaces = 2;
    callAlone(device_, [&] {
      if (handle_) api().destroyDecoder(std::exchange(handle_, nullptr));
      Handle created = nullptr;
      check(api().createDecoder(&created, &settings), "cuvidCreateDecoder");
      handle_ = created;
    });
    hasMapped_ = false;
  }

  int onPicture(void* picture) {
    if (!handle_) throw damaged("found a picture before its format");
    hasPictures_ = true;
    check(api().decodePicture(handle_, picture), "cuvidDecodePicture", code::kVideoFailed);
    return 1;
  }

  // Even a frame that has no slot is mapped, which waits until it is decoded, since its damage would spoil others.
  int onDisplay(cuvid::Display* display) {
    if (unshown_.empty() || !handle_) throw damaged("found more frames than packets");
    const auto [rank, slot] = *unshown_.begin();
    // The other codecs never reorder packets, and their hidden frames could take up a timestamp.
    if ((format_.codec == cuvid::kH264 || format_.codec == cuvid::kHevc) && display->timestamp != rank) {
      throw damaged("gave frame " + std::to_string(display->timestamp) + " in place of " + std::to_string(rank));
    }
    const video::Surface surface = map(*display);
    if (isDamaged(display->surface)) throw damaged("found a damaged frame");
    if (slot) {
      resizer_.prepare(surface, feed_->appearance, *slot,
                       [&](const KernelLaunch& it) { it.kernel->launch(it, stream_->handle(), true); });
    }
    // On return the parser may give this surface to the next picture, which must not find it still mapped.
    unmap();
    unshown_.erase(rank);
    progress_.shown++;
    return 1;
  }

  video::Surface map(const cuvid::Display& display) {
    cuvid::MapSettings settings{};
    settings.isProgressive = display.isProgressive;
    settings.isTopFieldFirst = display.isTopFieldFirst;
    settings.isUnpairedField = display.repeatedFields < 0;
    settings.stream = stream_->handle();
    Address address = 0;
    unsigned pitch = 0;
    auto call = [&] {
      check(api().map(handle_, display.surface, &address, &pitch, &settings), "cuvidMapVideoFrame64");
    };
    if (std::exchange(hasMapped_, true)) {
      call();
    } else {
      callAlone(device_, call);
    }
    mapped_ = address;

    const auto layout = format_.chroma == cuvid::k444 ? video::Surface::kPlanar444 : video::Surface::kSemiPlanar420;
    const int evenRows = (format_.codedHeight + 1) / 2 * 2;
    return {address,
            layout,
            format_.extraBits > 0 ? 2 : 1,
            int(pitch),
            evenRows,
            format_.left,
            format_.top,
            format_.right - format_.left,
            format_.bottom - format_.top};
  }

  void unmap() {
    if (!mapped_) return;
    awaitStream();
    check(api().unmap(handle_, std::exchange(mapped_, 0)), "cuvidUnmapVideoFrame64");
  }

  // It sleeps from the start, since many threads wait like this for every frame.
  void awaitStream() {
    while (!device_.driver().isIdle(stream_->handle())) {
      if (isStopping()) throw Error(code::kClosed, "The process is exiting.");
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  // Not every GPU and codec can tell.
  bool isDamaged(int surface) {
    auto statusOf = [&] {
      cuvid::DecodeStatus found{};
      return api().status(handle_, surface, &found) == 0 ? found.status : 0;
    };
    int status = statusOf();
    if (status == cuvid::kInProgress) {
      awaitStream();
      status = statusOf();
    }
    return status == cuvid::kDamaged || status == cuvid::kConcealed;
  }

  const video::FrameResizer resizer_;
  Device& device_;
  const std::shared_ptr<ThreadLifetime> owner_;
  StreamPool::Lease stream_;

  Handle handle_ = nullptr;
  cuvid::Format format_{};
  unsigned surfaces_ = 0;
  bool hasMapped_ = false;
  Address mapped_ = 0;

  Parser parser_ = nullptr;
  bool hasPictures_ = false;
  std::map<long long, std::optional<Place>> unshown_;  // by rank

  const Feed* feed_ = nullptr;
  Progress progress_;
};

}  // namespace

void open(const std::string& path) {
  try {
    api(path);
  } catch (const Error& error) {
    throw Error(code::kUnavailable, std::string("The NVIDIA driver's video library did not load (") + error.what() +
                                        "). In a container, add video to NVIDIA_DRIVER_CAPABILITIES. Elsewhere, "
                                        "install the driver's package for it, such as libnvidia-decode.");
  }
}

cuvid::Capabilities capabilities(Device& device, int codec, int chroma, unsigned bits) {
  const auto reservation = device.parking.reserve("Starting to decode video");
  cuvid::Capabilities found{};
  callAlone(device, [&] { found = capabilitiesOf(codec, chroma, bits - 8); });
  static std::once_flag hooked;
  std::call_once(hooked, hookExit);
  return found;
}

std::shared_ptr<Decoder> Decoder::create(video::FrameResizer resizer, std::shared_ptr<ThreadLifetime> owner) {
  return std::make_shared<EngineDecoder>(std::move(resizer), std::move(owner));
}

}  // namespace pinring::nvdec
