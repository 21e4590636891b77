#include "cuda/graph.h"

namespace pinring::cuda {
namespace {

// PTX, so that it needs no NVRTC. Thread i moves element i, of `width` bytes. With no source it writes the pattern.
constexpr char kMoveKernel[] = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry pinring_move(.param .u64 to, .param .u64 from, .param .u64 pattern, .param .u32 count,
                             .param .u32 width) {
  .reg .pred %done, %reads, %is, %loads;
  .reg .u32 %i, %block, %size, %count, %width;
  .reg .u64 %to, %from, %offset, %low, %high;
  ld.param.u64 %to, [to];
  ld.param.u64 %from, [from];
  ld.param.u64 %low, [pattern];
  ld.param.u32 %count, [count];
  ld.param.u32 %width, [width];
  mov.u32 %i, %tid.x;
  mov.u32 %block, %ctaid.x;
  mov.u32 %size, %ntid.x;
  mad.lo.u32 %i, %block, %size, %i;
  setp.ge.u32 %done, %i, %count;
  @%done ret;
  mov.u64 %high, %low;
  setp.ne.u64 %reads, %from, 0;
  mul.wide.u32 %offset, %i, %width;
  add.u64 %to, %to, %offset;
  add.u64 %from, %from, %offset;
  setp.eq.u32 %is, %width, 16;
  and.pred %loads, %is, %reads;
  @%loads ld.global.v2.u64 {%low, %high}, [%from];
  @%is st.global.v2.u64 [%to], {%low, %high};
  setp.eq.u32 %is, %width, 8;
  and.pred %loads, %is, %reads;
  @%loads ld.global.u64 %low, [%from];
  @%is st.global.u64 [%to], %low;
  setp.eq.u32 %is, %width, 4;
  and.pred %loads, %is, %reads;
  @%loads ld.global.u32 %low, [%from];
  @%is st.global.u32 [%to], %low;
  setp.eq.u32 %is, %width, 2;
  and.pred %loads, %is, %reads;
  @%loads ld.global.u16 %low, [%from];
  @%is st.global.u16 [%to], %low;
  setp.eq.u32 %is, %width, 1;
  and.pred %loads, %is, %reads;
  @%loads ld.global.u8 %low, [%from];
  @%is st.global.u8 [%to], %low;
  ret;
})";

struct MoveArguments {
  Address to, from;
  std::uint64_t pattern;
  std::uint32_t count, width;
};

MoveArguments toMove(Address to, Address from, std::uint64_t pattern, std::size_t bytes) {
  std::uint32_t width = 16;
  while ((to | from | bytes) % width != 0) width /= 2;
  return {to, from, pattern, static_cast<std::uint32_t>(bytes / width), width};
}

MoveArguments toMove(const GraphWork& work) {
  if (auto* copy = std::get_if<Copy>(&work)) return toMove(copy->to, copy->from, 0, copy->bytes);
  auto& fill = std::get<Fill>(work);
  std::uint64_t pattern = fill.pattern;
  for (unsigned bits = fill.elementBytes * 8; bits < 64; bits *= 2) {
    pattern &= (std::uint64_t{1} << bits) - 1;
    pattern |= pattern << bits;
  }
  return toMove(fill.to, 0, pattern, fill.count * fill.elementBytes);
}

Built& builtOf(GraphHandle handle) { return *reinterpret_cast<Built*>(handle); }

}  // namespace

Graphs::Graphs(const Api& api)
    : api_(api),
      move_{nullptr,
            {offsetof(MoveArguments, to), offsetof(MoveArguments, from), offsetof(MoveArguments, pattern),
             offsetof(MoveArguments, count), offsetof(MoveArguments, width)}} {
  ModuleHandle module = nullptr;
  if (api.moduleLoadData(&module, kMoveKernel) != 0 ||
      api.moduleGetFunction(&move_.native, module, "pinring_move") != 0) {
    move_.native = nullptr;
  }
}

template <class F>
Result Graphs::withParameters(const GraphWork& work, F&& use) const {
  if (auto* launch = std::get_if<Launch>(&work)) return use(KernelParameters(*launch));
  constexpr unsigned kBlock = 256;
  const MoveArguments move = toMove(work);
  const unsigned blocks = move.count / kBlock + (move.count % kBlock != 0 || move.count == 0);
  auto function = reinterpret_cast<FunctionHandle>(const_cast<LoadedFunction*>(&move_));
  return use(KernelParameters({function, {{blocks, 1, 1}, {kBlock, 1, 1}, 0}, &move, sizeof move}));
}

Result Graphs::create(GraphHandle& handle, const std::vector<GraphNode>& nodes) const {
  auto* built = new Built{nullptr, nullptr, std::vector<Node>(nodes.size()), {}};
  handle = reinterpret_cast<GraphHandle>(built);
  Result result = api_.graphCreate(&built->graph, 0);
  std::vector<Node> lastOfBranch;
  for (std::size_t i = 0; i < nodes.size() && result == 0; i++) {
    if (nodes[i].branch >= lastOfBranch.size()) lastOfBranch.resize(nodes[i].branch + 1);
    Node& last = lastOfBranch[nodes[i].branch];
    result = withParameters(nodes[i].work, [&](const KernelParameters& parameters) {
      return api_.graphAddKernelNode(&built->nodes[i], built->graph, last ? &last : nullptr, last ? 1 : 0, &parameters);
    });
    last = built->nodes[i];
  }
  if (result == 0) result = api_.graphInstantiate(&built->executable, built->graph, 0);
  if (result != 0) destroyGraph(api_, handle);
  return result;
}

Result Graphs::update(GraphHandle handle, std::size_t index, const GraphWork& work) const {
  return withParameters(work, [&](const KernelParameters& parameters) {
    return api_.graphExecKernelNodeSetParams(builtOf(handle).executable, builtOf(handle).nodes[index], &parameters);
  });
}

Result Graphs::launch(GraphHandle handle, StreamHandle stream) const {
  return api_.graphLaunch(builtOf(handle).executable, stream);
}

void destroyGraph(const Api& api, GraphHandle handle) {
  std::unique_ptr<Built> built(&builtOf(handle));
  if (built->executable) api.graphExecDestroy(built->executable);
  if (built->graph) api.graphDestroy(built->graph);
  for (Address table : built->tables) api.memFree(table);
}

}  // namespace pinring::cuda
