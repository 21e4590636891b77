// Counts the bytes of a device array into 256 bins.
import { type DeviceArray, type DeviceInfo, kernel } from 'pinring';

const BLOCK_THREADS = 256;
const BLOCK_BYTES = 16 << 10;
const SPAN_BYTES = 256 << 10;

const SOURCE = `
// For a GPU: each warp counts in shared memory, so that a block adds to a bin in device memory only once.
__global__ void countByBlock(const uint8_t* bytes, uint32_t length, uint32_t* bins) {
  __shared__ uint32_t counts[${BLOCK_THREADS / 32}][256];
  for (auto& warp : counts) warp[threadIdx.x] = 0;
  __syncthreads();

  uint32_t* mine = counts[threadIdx.x / 32];
  uint32_t begin = blockIdx.x * ${BLOCK_BYTES}, end = min(length, begin + ${BLOCK_BYTES}u);
  for (uint32_t at = begin + threadIdx.x * 16; at + 16 <= end; at += blockDim.x * 16) {
    uint4 wide = *(const uint4*)(bytes + at);
    uint32_t words[] = {wide.x, wide.y, wide.z, wide.w};
#pragma unroll
    for (int i = 0; i < 16; i++) atomicAdd(&mine[(words[i / 4] >> (i % 4 * 8)) & 255], 1u);
  }
  if (threadIdx.x < end % 16) atomicAdd(&mine[bytes[end - 1 - threadIdx.x]], 1u);
  __syncthreads();

  uint32_t total = 0;
  for (auto& warp : counts) total += warp[threadIdx.x];
  if (total) atomicAdd(&bins[threadIdx.x], total);
}

// For the CPU device, where barriers and atomics are slow: each thread counts a long span by itself.
// With several tables, a run of equal bytes does not wait on one counter.
__global__ void countByThread(const uint8_t* bytes, uint32_t length, uint32_t* bins) {
  uint32_t counts[8][256] = {};
  uint32_t at = blockIdx.x * ${SPAN_BYTES}, end = min(length, at + ${SPAN_BYTES}u);
  for (; at + 8 <= end; at += 8) {
    uint64_t wide = *(const uint64_t*)(bytes + at);
    counts[0][wide & 255]++, counts[1][wide >> 8 & 255]++, counts[2][wide >> 16 & 255]++;
    counts[3][wide >> 24 & 255]++, counts[4][wide >> 32 & 255]++, counts[5][wide >> 40 & 255]++;
    counts[6][wide >> 48 & 255]++, counts[7][wide >> 56]++;
  }
  for (; at < end; at++) counts[0][bytes[at]]++;
  for (int bin = 0; bin < 256; bin++) {
    uint32_t total = 0;
    for (auto& table : counts) total += table[bin];
    if (total) atomicAdd(&bins[bin], total);
  }
}`;

/** Queues the counting of `bytes`, which must start on a multiple of 16, and adds to `bins`. */
export type Histogram = (bytes: DeviceArray<Uint8ArrayConstructor>, bins: DeviceArray<Uint32ArrayConstructor>) => void;

/** Either kernel is right on any device. `tunedFor` picks the one that is fast. */
export async function loadHistogram(tunedFor: DeviceInfo['kind']): Promise<Histogram> {
  const [name, block, blockBytes] =
    tunedFor === 'cuda' ? ['countByBlock', BLOCK_THREADS, BLOCK_BYTES] : ['countByThread', 1, SPAN_BYTES];
  const count = await kernel(SOURCE, name);
  return (bytes, bins) => {
    if (bytes.length > 0) count({ grid: Math.ceil(bytes.length / blockBytes), block }, bytes, bytes.length, bins);
  };
}
