// What the resize kernel and native/media share.

// Decoded pixels, as they are stored. The channels may be interleaved, as in RGB, planar, or both, as in NV12 and P016.
struct Frame {
  unsigned long long channels[3];  // the address of each one's first sample
  // The bytes to the next row and to the next sample: in the first channel, and in the other two.
  int pitch[2], step[2];
  int chromaShift;     // 1 if those two have half the rows and half the columns, else 0
  int sampleBytes;     // 1 or 2
  float matrix[3][4];  // from the three samples and a 1, to red, green and blue from 0 to 255
};

// One image of the output, and where it comes from. native/media/placement.h works it out.
struct alignas(16) Picture {
  struct Box {
    int left, top, right, bottom;  // all four lie inside it
  };

  Frame frame;
  float centre[2][3];  // from an output pixel's x, y and a 1, to the frame's column and row that it lies over
  float radius[2];     // of the filter, in columns and in rows
  Box source, output;  // the frame's pixels that may be read, and the output's that are not background
  float geometry[6];
  unsigned index;   // in the batch
  unsigned reason;  // why there is no picture, or 0
};

// What to make of each picture. lib/media/options.ts writes it as sixteen 4-byte words.
struct Target {
  enum Fit { kCover, kContain, kFill };
  enum Type { kFloat32, kFloat16, kBfloat16, kUint8 };

  int width, height, fit, type, elementBytes, channelsLast, isBgr;
  float scale[3], shift[3], background[3];  // in the output's order of channels
};
