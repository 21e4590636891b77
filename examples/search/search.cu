// Less 128, a product of two bytes is at most 2^14 in size. So up to 1,024 of them sum exactly in a float, in any
// order, and distances are unchanged. One thread for each byte.
__global__ void centre(const uint8_t* bytes, int n, float* values) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) values[i] = bytes[i] - 128;
}

// One thread for each vector.
__global__ void squaredNorms(const uint8_t* vectors, int count, int* norms) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  int sum = 0;
  for (int d = 0; d < DIMENSIONS; d++) {
    int value = vectors[i * DIMENSIONS + d] - 128;
    sum += value * value;
  }
  norms[i] = sum;
}

// The distance is above the index, so the least key is the nearest vector, and the first of equals.
using Key = unsigned long long;
constexpr Key kNone = ~0ull;

// One block of at least K threads for each query. It writes K pairs of index and squared distance, nearest first.
__global__ void nearest(const float* dots, const int* queryNorms, const int* norms, int count, uint32_t* neighbours) {
  const float* row = dots + (size_t)blockIdx.x * count;
  const int queryNorm = queryNorms[blockIdx.x];

  // Each thread keeps the best K of its share, sorted. Unrolled loops let them stay in registers.
  Key mine[K];
#pragma unroll
  for (int j = 0; j < K; j++) mine[j] = kNone;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    Key key = (Key)(queryNorm + norms[i] - 2 * (int)row[i]) << 32 | i;
    if (key >= mine[K - 1]) continue;
#pragma unroll
    for (int j = 0; j < K; j++) {
      Key held = mine[j];
      mine[j] = key < held ? key : held;
      key = key < held ? held : key;
    }
  }

  // For each rank, every thread offers its best, and the winner moves on to its next.
  __shared__ Key best[K];
  if (threadIdx.x < K) best[threadIdx.x] = kNone;
  __syncthreads();
  for (int rank = 0; rank < K; rank++) {
    atomicMin(&best[rank], mine[0]);
    __syncthreads();
    if (best[rank] != mine[0]) continue;
    neighbours[(blockIdx.x * K + rank) * 2] = (uint32_t)mine[0];
    neighbours[(blockIdx.x * K + rank) * 2 + 1] = mine[0] >> 32;
#pragma unroll
    for (int j = 0; j + 1 < K; j++) mine[j] = mine[j + 1];
    mine[K - 1] = kNone;
  }
}
