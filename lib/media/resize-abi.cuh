// What the resize kernel and native/media/images.cc share.

// A decoded file: rows of RGB bytes as they are stored. A file that could not be decoded has width 0.
struct Picture {
  unsigned long long address;
  unsigned short width, height;
  unsigned short orientation;  // EXIF's, from 1 to 8
  unsigned short isPlanar;     // each colour has rows of its own
};

// What to make of each picture. lib/media/options.ts writes it as twelve 4-byte words.
struct Target {
  enum Fit { kCover, kContain, kFill };
  enum Type { kFloat32, kFloat16, kBfloat16, kUint8 };

  int width, height, fit, type, elementBytes, channelsLast;
  float scale[3], shift[3];
};
