#include "media/turbojpeg.h"

#include "core/threads.h"
#include "library.h"

namespace pinring::turbojpeg {
namespace {

// The calls of version 2, which version 3 keeps.
struct Api {
  void* (*create)();
  int (*destroy)(void*);
  int (*decompress)(void*, const std::uint8_t* file, unsigned long bytes, std::uint8_t* to, int width, int pitch,
                    int height, int format, int flags);

  explicit Api(const Library& library) {
    library.bind(create, "tjInitDecompress");
    library.bind(destroy, "tjDestroy");
    library.bind(decompress, "tjDecompress2");
  }
};

const Api& api(const std::string& path = {}) {
  static const Api loaded{Library(path)};
  return loaded;
}

// A handle remembers a file's tables and errors, so each file gets a new one.
bool decompress(const JpegFile& file, std::uint8_t* to, int format) {
  constexpr int kStopOnWarning = 8192;
  std::unique_ptr<void, int (*)(void*)> handle(api().create(), api().destroy);
  if (!handle) throw std::bad_alloc();
  return api().decompress(handle.get(), file.data, file.bytes, to, file.width, 0, file.height, format,
                          kStopOnWarning) == 0;
}

bool toRgb(const JpegFile& file) {
  constexpr int kRgb = 0, kCmyk = 11;
  auto* rgb = reinterpret_cast<std::uint8_t*>(file.to);
  if (file.components != 4) return decompress(file, rgb, kRgb);
  std::vector<std::uint8_t> inks(4 * file.pixels());  // inverted, as Adobe stores them
  if (!decompress(file, inks.data(), kCmyk)) return false;
  for (std::size_t at = 0; at < inks.size(); at += 4) {
    for (int c = 0; c < 3; c++) *rgb++ = (inks[at + c] * inks[at + 3] + 127) / 255;
  }
  return true;
}

}  // namespace

void open(const std::string& path) { api(path); }

void decode(const std::vector<JpegFile*>& files) {
  for (JpegFile* file : files) file->isDecoded = !isStopping() && toRgb(*file);
}

}  // namespace pinring::turbojpeg
