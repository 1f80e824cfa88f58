#include <algorithm>
#include <numeric>

#include "targets/cpu/kernels/loops.h"

namespace kiln::cpu {
namespace {

bool contains(const Axes& axes, int axis) { return std::ranges::find(axes, axis) != axes.end(); }

class Scheduler {
 public:
  Scheduler(const Fusion& fusion, const Axes& order, int lanes)
      : shape_(fusion.shape), streams_(fusion.streams()), lanes_(lanes) {
    for (const Node& node : fusion.body.nodes()) {
      if (const auto* reduce = node.as<Reduce>()) reduced_ = reduce->axes;
    }
    for (const int axis : order) {
      if (shape_[axis] != 1) add(axis);
    }
  }

  LoopsConfig schedule() const {
    LoopsConfig result{reduced_};
    const size_t vector = choose_vector_run();
    for (size_t i = 0; i < runs_.size(); ++i) {
      const bool is_inner = reduced_.empty() ? i > vector || is_transposed(runs_[i], runs_[vector])
                                             : contains(reduced_, runs_[i][0]);
      Axes& part = i == vector ? result.vector : is_inner ? result.inner : result.outer;
      part.insert(part.end(), runs_[i].begin(), runs_[i].end());
    }
    result.reduces_lanes = !result.vector.empty() && contains(reduced_, result.vector[0]);
    if (!result.reduces_lanes) result.chunk = choose_chunk(result);
    return result;
  }

 private:
  Dim size(const Axes& axes) const { return element_count(permuted(shape_, axes)); }

  void add(int axis) {
    const auto continues = [&](const View& view) {
      return runs(shape_, view.strides, {runs_.back().back(), axis}).size() == 1;
    };
    if (runs_.empty() || contains(reduced_, axis) != contains(reduced_, runs_.back()[0]) ||
        !std::ranges::all_of(streams_, continues)) {
      runs_.emplace_back();
    }
    runs_.back().push_back(axis);
  }

  // The innermost run, unless it would leave most lanes empty: then strided access costs less.
  size_t choose_vector_run() const {
    for (size_t i = runs_.size(); i-- > 0;) {
      if (typical(size(runs_[i])) > lanes_ / 2) return i;
    }
    return runs_.size() - 1;
  }

  // Whether a stream that the lanes cross with a stride is contiguous along `run`. Walking that
  // run next uses the rest of each cache line.
  bool is_transposed(const Axes& run, const Axes& vector) const {
    return std::ranges::any_of(streams_, [&](const View& view) {
      const Dim& stride = view.strides[vector.back()];
      return view.strides[run.back()] == 1 && stride != 0 && stride != 1;
    });
  }

  // How many cache lines along `axis` can stay in L1 while the inner axes use them up. Lines that
  // are a large power of two apart compete for a few of its sets.
  int64_t lines_that_stay(int axis) const {
    int64_t lines = 64;
    for (const View& view : streams_) {
      const int64_t bytes = typical(view.strides[axis]) * size_of(view.dtype());
      if (bytes != 0) lines = std::min(lines, 8 * (4096 / std::gcd(bytes, 4096)));
    }
    return std::max<int64_t>(lines, lanes_);
  }

  std::optional<int64_t> choose_chunk(const LoopsConfig& schedule) const {
    // Four sums side by side hide the latency of an addition.
    if (!reduced_.empty()) return 4 * lanes_;
    const int64_t chunk = schedule.inner.empty() ? 2048 : lines_that_stay(schedule.vector.back());
    return size(schedule.vector).upper() <= chunk ? std::nullopt : std::optional(chunk);
  }

  const Shape& shape_;
  std::vector<View> streams_;
  int lanes_;
  Axes reduced_;
  std::vector<Axes> runs_;  // neighbouring axes that every stream walks as one
};

// Walking down a few columns of a large tensor takes one piece from each page, which the processor
// cannot foresee. Chunks are as long as still leaves several for threads to share.
std::optional<int64_t> streamed_chunk(const Fusion& fusion, const LoopsConfig& config,
                                      const Machine& machine) {
  constexpr int64_t kShortest = 256;
  constexpr int64_t kLongest = 1024;
  constexpr int64_t kFewestRegions = 4;
  const auto size = [&](const Axes& axes) {
    return typical(element_count(permuted(fusion.shape, axes)));
  };
  const auto is_reduction = [](const Node& node) { return node.as<Reduce>() != nullptr; };
  const auto is_per_row = [&](const View& output) {
    return element_count(permuted(output.shape, config.reduced)) == 1;
  };
  const auto is_large = [&](const View& x) {
    return x.shape == fusion.shape && x.strides[config.vector.back()] == 1 &&
           typical(element_count(x.shape)) * size_of(x.dtype()) > 2 * machine.l2_bytes;
  };
  if (config.reduces_lanes || config.inner.empty() || size(config.vector) < kShortest ||
      std::ranges::count_if(fusion.body.nodes(), is_reduction) != 1 ||
      !std::ranges::all_of(fusion.outputs, is_per_row) ||
      std::ranges::none_of(fusion.inputs, is_large)) {
    return std::nullopt;
  }
  const int64_t share = typical(element_count(fusion.outputs[0].shape)) / kFewestRegions;
  if (share < kShortest) return std::nullopt;
  return std::min(share / kShortest * kShortest, kLongest);
}

}  // namespace

void LoopsConfig::fields(Fields& f) const {
  [[maybe_unused]] const auto& [_1, _2, _3, _4, _5, _6, _7] =
      *this;  // so that a new member is not left out
  f.add("reduced", reduced);
  f.add("outer", outer);
  f.add("inner", inner);
  f.add("vector", vector);
  f.add("reduces_lanes", int64_t{reduces_lanes});
  f.add("chunk", chunk.value_or(0));
  f.add("streams", int64_t{streams});
}

LoopsConfig choose_loops(const Fusion& fusion, const Axes& order, const Machine& machine) {
  LoopsConfig config = Scheduler(fusion, order, machine.lanes()).schedule();
  if (const std::optional<int64_t> chunk = streamed_chunk(fusion, config, machine)) {
    config.chunk = chunk;
    config.streams = true;
  }
  return config;
}

}  // namespace kiln::cpu
