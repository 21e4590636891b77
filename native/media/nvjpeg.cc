#include "media/nvjpeg.h"

#include <map>
#include <set>

#include "core/exit.h"
#include "library.h"

namespace pinring::nvjpeg {
namespace {

using Handle = struct OpaqueHandle*;
using State = struct OpaqueState*;
using Parsed = struct OpaqueParsed*;
using Decoder = struct OpaqueDecoder*;
using Parameters = struct OpaqueParameters*;
using Buffer = struct OpaqueBuffer*;
using Data = const char*;
using images::Input;

enum Status { kSuccess = 0, kAllocatorFailure = 5, kExecutionFailed = 6, kArchMismatch = 7 };
enum Backend { kHybrid = 1, kGpuHybrid = 2, kHardware = 3 };
enum Format { kAsStored = 0, kInterleavedRgb = 5 };

struct Planes {
  Address channel[4];
  std::size_t pitch[4];
};

struct Allocator {
  int (*allocate)(void* context, void** block, std::size_t bytes, StreamHandle);
  int (*free)(void* context, void* block, std::size_t bytes, StreamHandle);
  void* context;
};

struct Api {
  int (*allocateOnDevice)(void**, std::size_t);
  int (*allocatePinned)(void**, std::size_t);

  int (*create)(int backend, Allocator* device, Allocator* pinned, unsigned flags, Handle*);
  int (*createParsed)(Handle, Parsed*);
  int (*parse)(Handle, Data, std::size_t, int saveMetadata, int saveStream, Parsed);

  int (*createBatchState)(Handle, State*);
  int (*preallocate)(Handle, State, int files, int width, int height, int subsampling, int format);
  int (*batchRefuses)(Handle, Parsed, int*);
  int (*beginBatches)(Handle, State, int files, int threads, int format);
  int (*decodeBatch)(Handle, State, const Data*, const std::size_t*, Planes*, StreamHandle);

  int (*createDecoder)(Handle, int backend, Decoder*);
  int (*createDecoderState)(Handle, Decoder, State*);
  int (*createPinnedBuffer)(Handle, Allocator*, Buffer*);
  int (*createDeviceBuffer)(Handle, Allocator*, Buffer*);
  int (*attachPinnedBuffer)(State, Buffer);
  int (*attachDeviceBuffer)(State, Buffer);
  int (*createParameters)(Handle, Parameters*);
  int (*setFormat)(Parameters, int);
  int (*allowCmyk)(Parameters, int);
  int (*decoderRefuses)(Decoder, Parsed, Parameters, int*);
  int (*decodeOnHost)(Handle, Decoder, State, Parameters, Parsed);
  int (*transfer)(Handle, Decoder, State, Parsed, StreamHandle);
  int (*decodeOnDevice)(Handle, Decoder, State, Planes*, StreamHandle);

  explicit Api(const Library& library) {
    const Library cuda("libcuda.so.1");
    cuda.bind(allocateOnDevice, "cuMemAlloc_v2");
    cuda.bind(allocatePinned, "cuMemAllocHost_v2");
    library.bind(create, "nvjpegCreateExV2");
    library.bind(createParsed, "nvjpegJpegStreamCreate");
    library.bind(parse, "nvjpegJpegStreamParse");
    library.bind(createBatchState, "nvjpegJpegStateCreate");
    library.bind(preallocate, "nvjpegDecodeBatchedPreAllocate");
    library.bind(batchRefuses, "nvjpegDecodeBatchedSupported");
    library.bind(beginBatches, "nvjpegDecodeBatchedInitialize");
    library.bind(decodeBatch, "nvjpegDecodeBatched");
    library.bind(createDecoder, "nvjpegDecoderCreate");
    library.bind(createDecoderState, "nvjpegDecoderStateCreate");
    library.bind(createPinnedBuffer, "nvjpegBufferPinnedCreateV2");
    library.bind(createDeviceBuffer, "nvjpegBufferDeviceCreateV2");
    library.bind(attachPinnedBuffer, "nvjpegStateAttachPinnedBuffer");
    library.bind(attachDeviceBuffer, "nvjpegStateAttachDeviceBuffer");
    library.bind(createParameters, "nvjpegDecodeParamsCreate");
    library.bind(setFormat, "nvjpegDecodeParamsSetOutputFormat");
    library.bind(allowCmyk, "nvjpegDecodeParamsSetAllowCMYK");
    library.bind(decoderRefuses, "nvjpegDecoderJpegSupported");
    library.bind(decodeOnHost, "nvjpegDecodeJpegHost");
    library.bind(transfer, "nvjpegDecodeJpegTransferToDevice");
    library.bind(decodeOnDevice, "nvjpegDecodeJpegDevice");
  }
};

const Api& api(const std::string& path = {}) {
  static const Api loaded{Library(path)};
  return loaded;
}

void check(int status, const char* action) {
  if (status == kSuccess) return;
  std::string text = std::string("nvJPEG could not ") + action + " (its status is " + std::to_string(status) + "). ";
  if (status == kAllocatorFailure) throw Error(code::kOutOfMemory, text + "Free some memory, or lower maxPixels.");
  throw Error(code::kUnavailable, text + "Check that it suits this GPU and driver. PINRING_NVJPEG names another copy.");
}

// False if the file is at fault, and throws if the machine is.
bool accepts(int status) {
  if (status == kAllocatorFailure || status == kArchMismatch) check(status, "decode");
  return status == kSuccess;
}

// A byte for each component.
unsigned samplingOf(const jpeg::File& file) {
  unsigned sampling = 0;
  for (const jpeg::Component& each : file.components) sampling = sampling << 8 | each.across << 4 | each.down;
  return sampling;
}

// Only these may join a batch. The engine accepts wide tables, and then gets the colours wrong.
bool isCommon(const jpeg::File& file) {
  return file.hasOneScan() && !file.hasWideTables() && file.colours != jpeg::Colours::kRgb &&
         file.components.size() < 4;
}

Planes planesOf(const Input& file) {
  const std::size_t width = file.jpeg.width, area = file.jpeg.pixels();
  if (file.isPlanar) return {{file.to, file.to + area, file.to + 2 * area}, {width, width, width}};
  return {{file.to}, {3 * width}};
}

// nvJPEG frees and allocates as the sizes of files change, and CUDA's own free waits for the whole device. So blocks
// are kept, in sizes that double.
class Blocks {
 public:
  explicit Blocks(int (*allocate)(void**, std::size_t)) : allocate_(allocate) {}

  Allocator allocator{take, giveBack, this};

  // For when the stream is idle, and so nothing uses the blocks that were given back.
  void recycle() {
    std::lock_guard lock(mutex_);
    spare_.merge(givenBack_);
  }

 private:
  static int take(void* context, void** block, std::size_t bytes, StreamHandle) noexcept {
    auto& self = *static_cast<Blocks*>(context);
    std::size_t size = 4096;
    while (size < bytes) size *= 2;
    std::lock_guard lock(self.mutex_);
    if (auto found = self.spare_.extract(size)) {
      *block = found.mapped();
    } else if (int status = self.allocate_(block, size)) {
      return status;
    }
    self.sizes_[*block] = size;
    return 0;
  }

  static int giveBack(void* context, void* block, std::size_t, StreamHandle) noexcept {
    auto& self = *static_cast<Blocks*>(context);
    std::lock_guard lock(self.mutex_);
    if (auto size = self.sizes_.extract(block)) self.givenBack_.emplace(size.mapped(), block);
    return 0;
  }

  int (*const allocate_)(void**, std::size_t);
  std::mutex mutex_;
  std::map<void*, std::size_t> sizes_;
  std::multimap<std::size_t, void*> spare_, givenBack_;
};

// What one thread needs to decode. Destroying nvJPEG's objects stalls, so sessions are kept for the next caller.
class Session {
 public:
  // With the device current.
  Session(Device& device, bool preferHardware, std::mutex& turns) : device_(device), turns_(turns) {
    constexpr unsigned kInterpolateChroma = 1 << 5;  // as libjpeg does
    auto create = [&](Backend backend) {
      return api().create(backend, &onDevice_.allocator, &pinned_.allocator, kInterpolateChroma, &handle_);
    };
    auto must = [](int status) { check(status, "start"); };
    usesHardware = preferHardware && create(kHardware) == kSuccess;
    if (!usesHardware) must(create(kGpuHybrid));
    must(api().createParsed(handle_, &parsed_));
    must(api().createBatchState(handle_, &batchState_));
    // Any size turns on the engine's pool of memory.
    if (usesHardware) must(api().preallocate(handle_, batchState_, 1, 1, 1, 0, kInterleavedRgb));

    auto prepare = [&](Single& single) {
      Buffer pinned = nullptr, onDevice = nullptr;
      must(api().createDecoderState(handle_, single.decoder, &single.state));
      must(api().createPinnedBuffer(handle_, &pinned_.allocator, &pinned));
      must(api().createDeviceBuffer(handle_, &onDevice_.allocator, &onDevice));
      must(api().attachPinnedBuffer(single.state, pinned));
      must(api().attachDeviceBuffer(single.state, onDevice));
    };
    must(api().createDecoder(handle_, kHybrid, &onHost_.decoder));
    prepare(onHost_);
    if (!usesHardware && api().createDecoder(handle_, kGpuHybrid, &onCores_.decoder) == kSuccess) prepare(onCores_);
    must(api().createParameters(handle_, &parameters_));
    must(api().allowCmyk(parameters_, 1));
    stream_ = device.driver().createStream(Priority::kHigh, false);
  }

  bool usesHardware;

  // Whether one of these files is of a new kind, for which nvJPEG will load kernels.
  bool meetsNewKind(const std::vector<Input*>& files) {
    const std::size_t known = kinds_.size();
    const bool isFull = fillsBatch(files);
    for (const Input* file : files) kinds_.emplace(samplingOf(file->jpeg), routeOf(file->jpeg, isFull), isFull);
    return kinds_.size() != known;
  }

  // With the device current.
  void decode(const std::vector<Input*>& files, Stream& reader) {
    std::vector<Input*> batch;
    const bool isFull = fillsBatch(files);
    for (Input* file : files) {
      if (!parse(*file)) continue;
      const Route route = routeOf(file->jpeg, isFull);
      int refuses = 1;
      if (route == Route::kBatch && accepts(api().batchRefuses(handle_, parsed_, &refuses)) && !refuses) {
        batch.push_back(file);
        continue;
      }
      if (route == Route::kAloneOnCores) decodeParsed(*file, onCores_);
      if (!file->isDecoded) decodeParsed(*file, onHost_);
    }
    decodeInRounds(batch, reader);
  }

 private:
  // A decoder of one file at a time, named for where it reads the Huffman codes.
  struct Single {
    Decoder decoder = nullptr;
    State state = nullptr;
  };
  enum class Route { kBatch, kAloneOnCores, kAloneOnHost };

  bool fillsBatch(const std::vector<Input*>& files) const {
    const std::size_t count = std::count_if(files.begin(), files.end(), [](Input* it) { return suitsCores(it->jpeg); });
    return usesHardware || count >= kLeastBatchOnCores;
  }

  // A batch is quickest, but takes only the common kinds. Few large photos fit in a group, so they seldom fill one.
  Route routeOf(const jpeg::File& file, bool isFull) const {
    if (!(usesHardware ? isCommon(file) : suitsCores(file))) return Route::kAloneOnHost;
    const bool isLarge = file.pixels() >= kLeastPixelsAloneOnCores;
    return isLarge && !isFull && onCores_.state ? Route::kAloneOnCores : Route::kBatch;
  }

  // The engine puts each file on a stream of its own. When those outnumber the GPU's free hardware queues, one shares
  // the queue of a running model, and the batch waits until that run ends. So while the reader's stream is at work, the
  // device decodes only a few files at a time.
  void decodeInRounds(const std::vector<Input*>& files, Stream& reader) {
    for (auto next = files.begin(); next != files.end();) {
      std::unique_lock turn(turns_);
      std::size_t count = files.end() - next;
      if (usesHardware && !device_.driver().isIdle(reader.handle())) {
        count = std::min(count, std::max<std::size_t>(hardwareQueueCount(), 6) - 2);
      } else {
        turn.unlock();
      }
      decodeInHalves({next, next + count});
      next += count;
    }
  }

  // One bad file fails its whole batch. A file that fails alone goes to the back end that reads its codes on the host.
  void decodeInHalves(const std::vector<Input*>& files) {
    if (decodeBatch(files)) return;
    if (files.size() == 1) {
      if (parse(*files[0])) decodeParsed(*files[0], onHost_);
      return;
    }
    auto middle = files.begin() + files.size() / 2;
    decodeInHalves({files.begin(), middle});
    decodeInHalves({middle, files.end()});
  }

  bool parse(const Input& file) {
    return !isStopping() &&
           accepts(api().parse(handle_, file.jpeg.bytes.data(), file.jpeg.bytes.size(), 0, 0, parsed_));
  }

  void decodeParsed(Input& file, const Single& single) {
    // nvJPEG takes every file of three components for YCbCr, so one that is RGB already must stay as it is stored.
    file.isPlanar = file.jpeg.colours == jpeg::Colours::kRgb;
    if (file.isPlanar && samplingOf(file.jpeg) != 0x111111) return;
    check(api().setFormat(parameters_, file.isPlanar ? kAsStored : kInterleavedRgb), "decode");
    int refuses = 0;
    if (&single == &onCores_ &&
        (!accepts(api().decoderRefuses(single.decoder, parsed_, parameters_, &refuses)) || refuses))
      return;
    Planes image = planesOf(file);
    if (!accepts(api().decodeOnHost(handle_, single.decoder, single.state, parameters_, parsed_))) return;
    int status = api().transfer(handle_, single.decoder, single.state, parsed_, stream_);
    if (status == kSuccess) status = api().decodeOnDevice(handle_, single.decoder, single.state, &image, stream_);
    finish();
    // If the host has read the codes, this is not the file's fault.
    if (status == kExecutionFailed && &single == &onHost_) check(status, "run its kernels");
    file.isDecoded = accepts(status);
  }

  bool decodeBatch(const std::vector<Input*>& files) {
    std::vector<Data> data;
    std::vector<std::size_t> lengths;
    std::vector<Planes> images;
    for (const Input* file : files) {
      data.push_back(file->jpeg.bytes.data());
      lengths.push_back(file->jpeg.bytes.size());
      images.push_back(planesOf(*file));
    }
    int status = api().beginBatches(handle_, batchState_, static_cast<int>(files.size()), 1, kInterleavedRgb);
    if (status == kSuccess) {
      status = api().decodeBatch(handle_, batchState_, data.data(), lengths.data(), images.data(), stream_);
    }
    finish();
    for (Input* file : files) file->isDecoded = status == kSuccess;
    return status == kSuccess;
  }

  void finish() {
    for (Backoff backoff; !device_.driver().isIdle(stream_);) backoff.pause();
    onDevice_.recycle();
    pinned_.recycle();
  }

  Device& device_;
  std::mutex& turns_;  // all of a device's sessions share it
  Blocks onDevice_{api().allocateOnDevice}, pinned_{api().allocatePinned};
  StreamHandle stream_ = nullptr;
  Handle handle_ = nullptr;
  Parsed parsed_ = nullptr;
  State batchState_ = nullptr;
  Single onHost_, onCores_;
  Parameters parameters_ = nullptr;
  std::set<std::tuple<unsigned, Route, bool>> kinds_;
};

struct Spare {
  std::mutex mutex;
  std::map<std::pair<Device*, bool>, std::vector<Session*>> sessions;
  std::map<Device*, std::mutex> turns;
}& spare = *new Spare;

// Loading kernels holds the lock that launches need. A library may also add exit handlers, which must run after
// ours.
void callFirstTime(Device& device, const std::function<void()>& call) {
  std::lock_guard alone(device.loading);  // it also waits for the device, which would break a model's capture
  DriverLockGate::Shut shut(device.gate);
  device.driver().callLibrary(call, true);
  hookExit();
}

std::shared_ptr<Session> takeSession(Device& device, bool preferHardware) {
  std::unique_lock lock(spare.mutex);
  auto& shelf = spare.sessions[{&device, preferHardware}];
  Session* session = shelf.empty() ? nullptr : shelf.back();
  if (session) shelf.pop_back();
  std::mutex& turns = spare.turns[&device];
  lock.unlock();
  if (!session) callFirstTime(device, [&] { session = new Session(device, preferHardware, turns); });
  auto giveBack = [&shelf](Session* used) {
    std::lock_guard returning(spare.mutex);
    shelf.push_back(used);
  };
  return {session, giveBack};
}

}  // namespace

bool suitsCores(const jpeg::File& file) {
  const unsigned sampling = samplingOf(file);
  const bool isUsual = sampling == 0x11 || sampling == 0x111111 || sampling == 0x211111 || sampling == 0x221111;
  return isCommon(file) && isUsual;
}

void open(const std::string& path) { api(path); }

bool usesEngine(Device& device, bool preferHardware) { return takeSession(device, preferHardware)->usesHardware; }

void decode(Stream& reader, bool preferHardware, const std::vector<Input*>& files) {
  Device& device = reader.device;
  auto session = takeSession(device, preferHardware);
  auto run = [&] { session->decode(files, reader); };
  if (session->meetsNewKind(files)) return callFirstTime(device, run);
  device.driver().callLibrary(run, true);
}

}  // namespace pinring::nvjpeg
