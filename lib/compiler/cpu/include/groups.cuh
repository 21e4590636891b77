// <cooperative_groups.h> for the CPU device. Sums are added in the order that CUDA's header uses.
#pragma once

namespace pinring_cpu {

static __thread const void* offers[pinring_abi::kMaxThreads];
static __thread unsigned atGridBarrier;
static __thread volatile bool syncsGrid;  // cpu.ts looks for it in what each kernel needs

inline void syncGrid() {
  const auto [agreed, arrived] = tally(false);
  if (++atGridBarrier == arrived) atGridBarrier = 0, host->gridBarrier();
  tally(false);
}

// The bits of `lanes` that belong to a group, moved together.
inline unsigned packLanes(unsigned lanes, unsigned group) {
  unsigned packed = 0;
  for (unsigned rank = 0; group; group &= group - 1) packed |= unsigned((lanes & group & -group) != 0) << rank++;
  return packed;
}

struct Groups;

}  // namespace pinring_cpu

namespace cooperative_groups {

class thread_group {
 public:
  unsigned long long size() const { return size_; }
  unsigned long long num_threads() const { return size_; }
  unsigned long long thread_rank() const { return rank_; }
  void sync() const {
    if (kind_ == kLanes) __syncwarp(lanes_);
    else if (kind_ == kWarps) pinring_cpu::meet(pinring_cpu::host->tileBarrier, unsigned(size_));
    else if (kind_ == kBlock) __syncthreads();
    else pinring_cpu::syncGrid();
  }

 protected:
  friend pinring_cpu::Groups;
  enum Kind { kLanes, kWarps, kBlock, kGrid };
  thread_group(Kind kind, uint64_t size, uint64_t rank) : kind_(kind), size_(size), rank_(rank) {}

  Kind kind_;
  uint64_t size_, rank_;
  unsigned lanes_ = ~0u, metaRank_ = 0, metaSize_ = 1;
};

class thread_block : public thread_group {
 public:
  struct arrival_token {};
  static void sync() { __syncthreads(); }
  static arrival_token barrier_arrive() { return {}; }
  static void barrier_wait(arrival_token&&) { sync(); }
  static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned num_threads() { return size(); }
  static unsigned thread_rank() { return pinring_cpu::threadInBlock(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
  static dim3 dim_threads() { return blockDim; }

 private:
  friend thread_block this_thread_block();
  thread_block() : thread_group(kBlock, size(), thread_rank()) {}
};
inline thread_block this_thread_block() { return {}; }
template <unsigned = 1024> struct block_tile_memory {};
template <unsigned tileSize> inline thread_block this_thread_block(block_tile_memory<tileSize>&) { return this_thread_block(); }

class grid_group : public thread_group {
 public:
  struct arrival_token {};
  bool is_valid() const { return pinring_cpu::host->isCooperative(); }
  void sync() const { pinring_cpu::syncsGrid = true, pinring_cpu::syncGrid(); }
  arrival_token barrier_arrive() const { return {}; }
  void barrier_wait(arrival_token&&) const { sync(); }
  static unsigned long long num_blocks() { return uint64_t(gridDim.x) * gridDim.y * gridDim.z; }
  static unsigned long long block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + uint64_t(gridDim.y) * blockIdx.z); }
  static unsigned long long size() { return num_blocks() * thread_block::size(); }
  static unsigned long long num_threads() { return size(); }
  static unsigned long long thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
  static dim3 block_index() { return blockIdx; }
  static dim3 group_dim() { return gridDim; }
  static dim3 dim_blocks() { return gridDim; }
  static dim3 dim_threads() { return {gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z}; }
  static dim3 thread_index() {
    return {blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y,
            blockIdx.z * blockDim.z + threadIdx.z};
  }

 private:
  friend grid_group this_grid();
  grid_group() : thread_group(kGrid, size(), thread_rank()) {}
};
inline grid_group this_grid() { return {}; }

// What tiles and coalesced groups share: some lanes of one warp, or several whole warps.
class pinring_part : public thread_group {
 public:
  unsigned size() const { return size_; }
  unsigned num_threads() const { return size_; }
  unsigned thread_rank() const { return rank_; }
  unsigned meta_group_rank() const { return metaRank_; }
  unsigned meta_group_size() const { return metaSize_; }

  template <class Value> Value shfl(Value value, int source) const { return from(value, source % size_); }
  template <class Value> Value shfl_up(Value value, unsigned delta) const { return from(value, rank_ - delta % 32); }
  template <class Value> Value shfl_down(Value value, unsigned delta) const { return from(value, rank_ + delta % 32); }
  unsigned ballot(int predicate) const { return pinring_cpu::packLanes(__ballot_sync(lanes_, predicate), lanes_); }
  int all(int predicate) const { return !any(!predicate); }
  int any(int predicate) const {
    int found = __any_sync(lanes_, predicate);
    for (unsigned distance = 32; distance < size_; distance *= 2) found |= from(found, rank_ ^ distance);
    return found;
  }
  template <class Value>
  unsigned match_any(Value value) const { return pinring_cpu::packLanes(__match_any_sync(lanes_, value), lanes_); }
  template <class Value>
  unsigned match_all(Value value, int& predicate) const {
    return pinring_cpu::packLanes(__match_all_sync(lanes_, value, &predicate), lanes_);
  }

 protected:
  friend pinring_cpu::Groups;
  explicit pinring_part(const thread_group& group) : thread_group(group) {}

  // The value of the thread of that rank, or the caller's own if the group has no such rank.
  template <class Value>
  Value from(Value value, uint64_t source) const {
    if (source >= size_) source = rank_;
    unsigned thread = pinring_cpu::threadInBlock() - rank_ + source;
    if (kind_ == kLanes) {
      const unsigned lane = __fns(lanes_, 0, source + 1);
      if constexpr (sizeof value <= 8) return pinring_cpu::shuffle(lanes_, value, lane);
      thread = pinring_cpu::threadInBlock() / 32 * 32 + lane;
      if (!(pinring_cpu::vote(lanes_, false).lanes >> lane & 1)) thread = pinring_cpu::threadInBlock();
    }
    pinring_cpu::offers[pinring_cpu::threadInBlock()] = &value;
    sync();
    const Value result = *static_cast<const Value*>(pinring_cpu::offers[thread]);
    sync();
    return result;
  }
};

class coalesced_group : public pinring_part {
  friend pinring_cpu::Groups;
  using pinring_part::pinring_part;
};

template <unsigned tileSize, class Parent = void>
class thread_block_tile : public pinring_part {
  static_assert(tileSize > 0 && tileSize <= 1024 && !(tileSize & (tileSize - 1)), "a tile's size must be a power of 2");
  friend pinring_cpu::Groups;
  using pinring_part::pinring_part;

 public:
  template <class Other, class = pinring_cpu::If<__is_same(Parent, void), Other>>
  thread_block_tile(const thread_block_tile<tileSize, Other>& other) : pinring_part(other) {}
  static constexpr unsigned size() { return tileSize; }
  static constexpr unsigned num_threads() { return tileSize; }
  template <class Value> Value shfl_xor(Value value, unsigned lanes) const { return from(value, rank_ ^ lanes % 32); }
};

}  // namespace cooperative_groups

// The one friend of all groups.
struct pinring_cpu::Groups {
  using Group = cooperative_groups::thread_group;
  using Part = cooperative_groups::pinring_part;
  using Coalesced = cooperative_groups::coalesced_group;

  template <class Result = Coalesced>
  static Result ofLanes(unsigned lanes, unsigned metaRank, unsigned metaSize) {
    Group group(Group::kLanes, __popc(lanes), __popc(lanes & ~(~0u << lane())));
    group.lanes_ = lanes, group.metaRank_ = metaRank, group.metaSize_ = metaSize;
    return Result(group);
  }

  // Of a block, or of a tile.
  template <class Result>
  static Result tile(const Group& parent, unsigned tileSize) {
    Group group(tileSize > 32 ? Group::kWarps : Group::kLanes, tileSize, threadInBlock() % tileSize);
    if (tileSize < 32) group.lanes_ = ~(~0u << tileSize) << (lane() & -tileSize);
    group.metaRank_ = parent.rank_ / tileSize, group.metaSize_ = (parent.size_ + tileSize - 1) / tileSize;
    return Result(group);
  }

  static Coalesced split(const Group& parent, unsigned tileSize) {
    if (tileSize - 1 >= 32 || tileSize & (tileSize - 1)) __trap();
    unsigned lanes = 0, rest = parent.lanes_;
    const unsigned first = (parent.kind_ == Group::kLanes ? parent.rank_ : lane()) & -tileSize;
    const uint64_t end = first + min(uint64_t(tileSize), parent.size_ - (parent.rank_ & -uint64_t(tileSize)));
    for (unsigned rank = 0; rank < end; ++rank, rest &= rest - 1) lanes |= rank >= first ? rest & -rest : 0;
    return ofLanes(lanes, parent.rank_ / tileSize, (parent.size_ + tileSize - 1) / tileSize);
  }

  static Coalesced labeled(const Part& parent, uint64_t label) {
    const unsigned lanes = __match_any_sync(parent.lanes_, label), first = lanes & -lanes;
    const unsigned leaders = __ballot_sync(parent.lanes_, first >> lane() & 1);
    return ofLanes(lanes, __popc(leaders & (first - 1)), __popc(leaders));
  }

  static Coalesced binary(const Part& parent, bool side) {
    const unsigned set = __ballot_sync(parent.lanes_, side), lanes = side ? set : parent.lanes_ & ~set;
    return lanes == parent.lanes_ ? ofLanes(lanes, 0, 1) : ofLanes(lanes, side, 2);
  }

  template <class Value, class Operation>
  static Value scan(const Part& group, Value value, Operation& operation) {
    for (unsigned distance = 1; distance < group.size_; distance *= 2) {
      const Value earlier = group.from(value, group.rank_ - distance);
      if (distance <= group.rank_) value = operation(value, earlier);
    }
    return value;
  }

  // Within each warp first, and then across the warps.
  template <class Value, class Operation>
  static Value butterfly(const Part& group, Value value, Operation& operation) {
    Part warp = group.size_ > 32 ? tile<Part>(group, 32) : group;
    for (unsigned bit = warp.size_ / 2; bit > 0; bit /= 2) value = operation(value, warp.from(value, warp.rank_ ^ bit));
    for (unsigned bit = group.size_ / 2; bit > 16; bit /= 2) value = operation(value, group.from(value, group.rank_ ^ bit));
    return value;
  }
};

namespace cooperative_groups {

inline coalesced_group coalesced_threads(unsigned line = __builtin_LINE()) {
  return pinring_cpu::Groups::ofLanes(__activemask(line), 0, 1);
}
template <unsigned tileSize, class Parent>
inline thread_block_tile<tileSize, Parent> tiled_partition(const Parent& parent) {
  return pinring_cpu::Groups::tile<thread_block_tile<tileSize, Parent>>(parent, tileSize);
}
inline thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }
inline thread_group tiled_partition(const thread_group& parent, unsigned tileSize) {
  return pinring_cpu::Groups::split(parent, tileSize);
}
inline coalesced_group tiled_partition(const coalesced_group& parent, unsigned tileSize) {
  return parent.size() <= tileSize ? parent : pinring_cpu::Groups::split(parent, tileSize);
}
inline coalesced_group binary_partition(const pinring_part& parent, bool side) {
  return pinring_cpu::Groups::binary(parent, side);
}
template <class Label>
inline coalesced_group labeled_partition(const pinring_part& parent, Label label) {
  return __is_same(Label, bool) ? binary_partition(parent, label) : pinring_cpu::Groups::labeled(parent, uint64_t(label));
}

template <class Group> inline void sync(const Group& group) { group.sync(); }
template <class Group> inline void synchronize(const Group& group) { group.sync(); }
template <class Group> inline auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> inline auto group_size(const Group& group) { return group.size(); }

template <class Group, class Function, class... Arguments>
inline void invoke_one(const Group& group, Function&& function, Arguments&&... arguments) {
  if (group.thread_rank() == 0) function(static_cast<Arguments&&>(arguments)...);
}
template <class Function, class... Arguments>
inline auto invoke_one_broadcast(const pinring_part& group, Function&& function, Arguments&&... arguments) {
  if (group.thread_rank() == 0) return group.shfl(function(static_cast<Arguments&&>(arguments)...), 0);
  return group.shfl(pinring_cpu::bitsAs<decltype(function(static_cast<Arguments&&>(arguments)...))>(0), 0);
}

}  // namespace cooperative_groups
