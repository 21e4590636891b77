#include "media/turbojpeg.h"

#include "library.h"

namespace pinring::turbojpeg {
namespace {

// The calls of version 2, which version 3 keeps.
struct Api {
  void* (*create)();
  int (*destroy)(void*);
  int (*decompress)(void*, const char* file, unsigned long bytes, std::uint8_t* to, int width, int pitch, int height,
                    int format, int flags);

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
bool decompress(const jpeg::File& file, std::uint8_t* to, int format) {
  constexpr int kStopOnWarning = 8192;
  std::unique_ptr<void, int (*)(void*)> handle(api().create(), api().destroy);
  if (!handle) throw std::bad_alloc();
  return api().decompress(handle.get(), file.bytes.data(), file.bytes.size(), to, file.width, 0, file.height, format,
                          kStopOnWarning) == 0;
}

bool toRgb(const jpeg::File& file, std::uint8_t* room) {
  constexpr int kRgb = 0, kCmyk = 11;
  if (file.components.size() != 4) return decompress(file, room, kRgb);
  if (!decompress(file, room, kCmyk)) return false;
  // The inks are inverted, as Adobe stores them. Each pixel's three colours overwrite only inks that have been read.
  for (std::size_t i = 0; i < file.pixels(); i++) {
    const unsigned black = room[4 * i + 3];
    for (int c = 0; c < 3; c++) room[3 * i + c] = (room[4 * i + c] * black + 127) / 255;
  }
  return true;
}

}  // namespace

void open(const std::string& path) { api(path); }

void decode(images::Input& file) { file.isDecoded = toRgb(file.jpeg, reinterpret_cast<std::uint8_t*>(file.to)); }

}  // namespace pinring::turbojpeg
