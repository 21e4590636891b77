// The pixels under a triangle filter along one axis. Shrinking widens the filter, which keeps aliasing out.
struct Taps {
  float centre, slope;
  int first, last;  // none, beside the picture

  __device__ Taps(const float* map, int x, int y, float radius, int least, int most) {
    centre = map[0] * x + map[1] * y + map[2];
    slope = 1 / radius;
    const bool isInside = centre >= least - 0.5f && centre <= most + 0.5f;
    first = isInside ? (int)ceilf(fmaxf(centre - radius, least)) : 0;
    last = isInside ? (int)floorf(fminf(centre + radius, most)) : -1;
  }
  __device__ float weight(int at) const { return 1 - fabsf(at - centre) * slope; }
};

// Each channel's weighted mean. Where chroma is subsampled, a pixel takes the sample that covers it.
template <class Sample>
__device__ void filter(const Frame& frame, const Taps& columns, const Taps& rows, float* means) {
  const int shift = frame.chromaShift, step = frame.step[0], chromaStep = frame.step[1];
  float total = 0;
  for (int row = rows.first; row <= rows.last; row++) {
    const char* first = (const char*)frame.channels[0] + (long long)row * frame.pitch[0];
    const char* second = (const char*)frame.channels[1] + (long long)(row >> shift) * frame.pitch[1];
    const char* third = (const char*)frame.channels[2] + (long long)(row >> shift) * frame.pitch[1];
    float sums[3] = {}, rowTotal = 0;
    for (int column = columns.first; column <= columns.last; column++) {
      const float weight = columns.weight(column);
      const int chromaAt = (column >> shift) * chromaStep;
      sums[0] += weight * *(const Sample*)(first + column * step);
      sums[1] += weight * *(const Sample*)(second + chromaAt);
      sums[2] += weight * *(const Sample*)(third + chromaAt);
      rowTotal += weight;
    }
    const float weight = rows.weight(row);
    for (int c = 0; c < 3; c++) means[c] += weight * sums[c];
    total += weight * rowTotal;
  }
  for (int c = 0; c < 3; c++) means[c] /= total;
}

// The red, green and blue of one output pixel, from 0 to 255. False if it lies beside the picture.
__device__ bool sample(const Picture& picture, int x, int y, float* colour) {
  const Picture::Box source = picture.source, output = picture.output;
  if (x < output.left || x > output.right || y < output.top || y > output.bottom) return false;
  const Taps columns(picture.centre[0], x, y, picture.radius[0], source.left, source.right);
  const Taps rows(picture.centre[1], x, y, picture.radius[1], source.top, source.bottom);
  if (columns.first > columns.last || rows.first > rows.last) return false;

  float means[3] = {};
  if (picture.frame.sampleBytes == 1) {
    filter<unsigned char>(picture.frame, columns, rows, means);
  } else {
    filter<unsigned short>(picture.frame, columns, rows, means);
  }
  // The matrix and the filter are both linear, so it is enough to convert the mean.
  for (int c = 0; c < 3; c++) {
    const float* row = picture.frame.matrix[c];
    colour[c] = fminf(fmaxf(row[0] * means[0] + row[1] * means[1] + row[2] * means[2] + row[3], 0), 255);
  }
  return true;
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

// Turns, resizes, crops and normalises. One thread for each output pixel.
__device__ void draw(const Picture& picture, void* pixels, float* geometry, const Target& target) {
  const int area = target.width * target.height, at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at >= area) return;
  const size_t index = picture.index;
  if (at == 0) {
    for (int i = 0; i < 6; i++) geometry[6 * index + i] = picture.geometry[i];
  }

  float colour[3] = {};
  const bool decoded = picture.reason == 0;
  const bool isInside = decoded && sample(picture, at % target.width, at / target.width, colour);
  for (int c = 0; c < 3; c++) {
    const float level = !isInside ? target.background[c] : target.isBgr ? colour[2 - c] : colour[c];
    const size_t place = index * 3 * area + (target.channelsLast ? 3 * at + c : c * area + at);
    store(pixels, place, target.type, decoded ? level * target.scale[c] + target.shift[c] : 0);
  }
}

// One row of blocks for each picture.
__global__ void resize(const Picture* __restrict__ pictures, void* pixels, unsigned char* ok, unsigned char* reasons,
                       float* geometry, Target target) {
  const Picture& picture = pictures[blockIdx.y];
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    ok[picture.index] = picture.reason == 0;
    reasons[picture.index] = picture.reason;
  }
  draw(picture, pixels, geometry, target);
}

// A video's frames come one by one, and are not worth a copy of their descriptions to the device.
__global__ void resizeFrame(Picture picture, void* pixels, float* geometry, Target target) {
  draw(picture, pixels, geometry, target);
}
