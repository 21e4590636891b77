// One axis of a picture, and where it lies in the output.
struct Axis {
  int size;      // in the picture
  float shrink;  // pixels of the picture for each of the output
  int resized;
  int start;  // of the resized picture in the output; negative where it is cropped

  // Rounds as sharp does.
  __device__ Axis(int from, int to, float factor) : size(from), shrink(fminf(factor, from)) {
    resized = max(1, (int)(from / shrink + 0.5f));
    start = resized > to ? -((resized - to + 1) / 2) : (to - resized) / 2;
  }
};

// The pixels under a triangle filter along one axis. Shrinking widens the filter, which keeps aliasing out.
struct Taps {
  float centre, slope;
  int first, last;  // none, beside the picture

  __device__ Taps(const Axis& axis, int at) {
    const float radius = fmaxf(axis.shrink, 1);
    at -= axis.start;
    centre = (at + 0.5f - 0.5f * axis.resized) * axis.shrink + 0.5f * (axis.size - 1);
    slope = 1 / radius;
    first = max(0, (int)ceilf(centre - radius));
    last = at < 0 || at >= axis.resized ? -1 : min(axis.size - 1, (int)floorf(centre + radius));
  }
  __device__ float weight(int at) const { return 1 - fabsf(at - centre) * slope; }
};

// The colour of one output pixel, from 0 to 255. It stays black beside the picture.
__device__ void sample(const Picture& picture, const Target& target, int x, int y, float* colour) {
  // EXIF's orientations differ only in where the first pixel is, and in the steps to its neighbours.
  const unsigned turn = picture.orientation;
  const bool transposed = turn >= 5;
  const unsigned char* origin = (const unsigned char*)picture.address;
  const size_t nextColour = picture.isPlanar ? (size_t)picture.width * picture.height : 1;
  long long alongRow = picture.isPlanar ? 1 : 3, alongColumn = alongRow * picture.width;
  if (turn == 2 || turn == 3 || turn == 7 || turn == 8) {
    origin += alongRow * (picture.width - 1);
    alongRow = -alongRow;
  }
  if (turn == 3 || turn == 4 || turn == 6 || turn == 7) {
    origin += alongColumn * (picture.height - 1);
    alongColumn = -alongColumn;
  }
  const long long stepX = transposed ? alongColumn : alongRow, stepY = transposed ? alongRow : alongColumn;
  const int width = transposed ? picture.height : picture.width, height = transposed ? picture.width : picture.height;

  float shrinkX = (float)width / target.width, shrinkY = (float)height / target.height;
  if (target.fit == Target::kCover) shrinkX = shrinkY = fminf(shrinkX, shrinkY);
  if (target.fit == Target::kContain) shrinkX = shrinkY = fmaxf(shrinkX, shrinkY);
  const Taps columns(Axis(width, target.width, shrinkX), x), rows(Axis(height, target.height, shrinkY), y);

  float total = 0;
  for (int row = rows.first; row <= rows.last; row++) {
    const unsigned char* pixel = origin + row * stepY + columns.first * stepX;
    float sums[3] = {}, rowTotal = 0;
    for (int column = columns.first; column <= columns.last; column++, pixel += stepX) {
      const float weight = columns.weight(column);
      for (int c = 0; c < 3; c++) sums[c] += weight * pixel[c * nextColour];
      rowTotal += weight;
    }
    const float weight = rows.weight(row);
    for (int c = 0; c < 3; c++) colour[c] += weight * sums[c];
    total += weight * rowTotal;
  }
  for (int c = 0; c < 3 && total > 0; c++) colour[c] /= total;
}

// To the nearest, and on a tie to even.
__device__ unsigned dropBits(float value, int count) {
  const unsigned bits = __float_as_uint(value);
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

// By bits, since a machine may have NVRTC without cuda_fp16.h.
__device__ void store(void* pixels, size_t at, int type, float value) {
  if (type == Target::kFloat32) {
    ((float*)pixels)[at] = value;
  } else if (type == Target::kFloat16) {
    const float rebiased = fminf(fabsf(value), 65504.0f) * 0x1p-112f;
    ((unsigned short*)pixels)[at] = (value < 0 ? 0x8000 : 0) | dropBits(rebiased, 13);
  } else if (type == Target::kBfloat16) {
    ((unsigned short*)pixels)[at] = dropBits(value, 16);
  } else {
    ((unsigned char*)pixels)[at] = (int)(value + 0.5f);
  }
}

// Turns, resizes, crops and normalises. One thread for each output pixel, and one row of blocks for each picture.
__global__ void resize(const Picture* pictures, void* pixels, unsigned char* ok, Target target) {
  const int area = target.width * target.height, at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= area) return;
  const Picture picture = pictures[blockIdx.y];
  const bool decoded = picture.width != 0;
  if (at == 0) ok[blockIdx.y] = decoded;

  float colour[3] = {};
  if (decoded) sample(picture, target, at % target.width, at / target.width, colour);
  for (int c = 0; c < 3; c++) {
    const size_t place = (size_t)blockIdx.y * 3 * area + (target.channelsLast ? 3 * at + c : c * area + at);
    store(pixels, place, target.type, decoded ? colour[c] * target.scale[c] + target.shift[c] : 0);
  }
}
