// One thread for each pixel. Integers only, so every device gives the same bytes. The border repeats outwards.

__device__ int placeOf(int x, int y, int width, int height) {
  return min(max(y, 0), height - 1) * width + min(max(x, 0), width - 1);
}

// RGBA to brightness, through a 3 x 3 binomial blur.
__global__ void blur(const uint32_t* pixels, uint8_t* blurred, int width, int height) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  uint32_t sum = 0;
#pragma unroll
  for (int dy = -1; dy <= 1; dy++) {
#pragma unroll
    for (int dx = -1; dx <= 1; dx++) {
      const uint32_t p = pixels[placeOf(x + dx, y + dy, width, height)];
      sum += (2 - dx * dx) * (2 - dy * dy) * (77 * (p & 255) + 150 * (p >> 8 & 255) + 29 * (p >> 16 & 255));
    }
  }
  blurred[y * width + x] = sum >> 12;
}

// Sobel edges in white, and what has changed since the previous frame in red.
__global__ void paint(const uint8_t* blurred, const uint8_t* previous, uint32_t* pixels, int width, int height) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  const auto at = [&](int dx, int dy) -> int { return blurred[placeOf(x + dx, y + dy, width, height)]; };
  const int across = at(1, -1) + 2 * at(1, 0) + at(1, 1) - at(-1, -1) - 2 * at(-1, 0) - at(-1, 1);
  const int down = at(-1, 1) + 2 * at(0, 1) + at(1, 1) - at(-1, -1) - 2 * at(0, -1) - at(1, -1);
  const uint32_t edge = min(255, (abs(across) + abs(down)) / 2);
  const uint32_t red = min(255, int(edge) + 4 * abs(at(0, 0) - previous[y * width + x]));
  pixels[y * width + x] = red | edge << 8 | edge << 16 | 0xff000000u;
}
