// The light kernel that every peer runs, and pinring too: adds a chunk's words to one wrapping total.
// Launch min(ceil(words / 1024), 528) blocks of 256 threads. `words` is a multiple of 4; `in` is aligned to 16 bytes.
extern "C" __global__ void sum(const unsigned* in, int words, unsigned* total) {
  __shared__ unsigned warpSums[8];
  const uint4* quads = reinterpret_cast<const uint4*>(in);
  unsigned partial = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < words / 4; i += gridDim.x * blockDim.x) {
    const uint4 quad = quads[i];
    partial += quad.x + quad.y + quad.z + quad.w;
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) partial += __shfl_down_sync(0xffffffffu, partial, lanes);
  if (threadIdx.x % 32 == 0) warpSums[threadIdx.x / 32] = partial;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 1; warp < 8; warp++) partial += warpSums[warp];
    atomicAdd(total, partial);
  }
}
