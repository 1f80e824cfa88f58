#include "targets/gpu/kernels/expression.h"

#include <algorithm>

#include "ops/indexing.h"
#include "targets/gpu/source/functions.h"

namespace kiln::gpu {
namespace {

// Whether `index` is a table of positions that `size` is sure to have, as a resize's are.
bool is_known_inside(const Fusion& fusion, Value index, const Dim& size) {
  if (index.node() != nullptr || !fusion.input(index).is_constant()) return false;
  return std::ranges::all_of(fusion.input(index).buffer->contents.integers(),
                             [&](int64_t i) { return i >= 0 && i < size.lower(); });
}

}  // namespace

int lane_count(const Kernel& k, const Fusion& fusion, const Dim& count) {
  const auto is_narrow = [](const View& view) { return size_of(view.dtype()) <= 2; };
  // Below this, more threads gain more than wider accesses do.
  const bool is_large =
      typical(element_count(fusion.shape)) >= 4096 * int64_t{k.machine().multiprocessors};
  return largest_divisor(count, is_large && std::ranges::any_of(fusion.outputs, is_narrow) ? 8 : 4);
}

// What is the same at all positions.
struct Expression::Shared {
  Kernel& kernel;
  const Fusion& fusion;
  int lane_axis;
  int width;
  std::vector<View> streams;  // the outputs come first
  std::unordered_map<Value, int> stream_of;
};

Expression::Expression(Kernel& kernel, const Fusion& fusion, int lane_axis, int width) {
  auto shared =
      std::make_shared<Shared>(Shared{kernel, fusion, lane_axis, width, fusion.streams()});
  int stream = static_cast<int>(fusion.outputs.size());
  for (const auto& [value, view] : fusion.loads()) shared->stream_of[value] = stream++;
  offsets_.assign(shared->streams.size(), 0);
  shared_ = std::move(shared);
}

Expression Expression::at(const Axes& axes, const Term& index) const {
  Expression moved = *this;
  for (size_t i = 0; i < offsets_.size(); ++i) {
    moved.offsets_[i] = offsets_[i] + shared_->kernel.offset(shared_->streams[i],
                                                             shared_->fusion.shape, axes, index);
  }
  return moved;
}

void Expression::load_parameters(bool constants) {
  for (const Value parameter : shared_->fusion.body.parameters()) {
    const bool is_constant =
        shared_->fusion.input(parameter).buffer->kind == Buffer::Kind::Constant;
    if (shared_->stream_of.contains(parameter) && is_constant == constants) (*this)[parameter];
  }
}

const Lanes& Expression::operator[](Value value) {
  if (!known_.contains(value)) define(value, compute(value));
  return known_.at(value);
}

Lanes Expression::compute(Value value) {
  const Node* node = value.node();
  const auto stream = shared_->stream_of.find(value);
  if (stream == shared_->stream_of.end()) {
    if (node != nullptr) return apply(*node);
    const View& view = shared_->fusion.input(value);
    return {literal(view.buffer->contents, view.offset.constant())};
  }
  if (node != nullptr) return gather(*node, stream->second);
  const View& view = shared_->streams[stream->second];
  return read(view, lane_stride(view), offsets_[stream->second], 1);
}

Lanes Expression::apply(const Node& node) {
  Kernel& k = shared_->kernel;
  const DType from = node.inputs().back().dtype();
  const DType to = node.output().dtype();
  const auto apply_to = [&](const Lanes& x) {
    if (node.as<Cast>()) return apply_cast(x[0], from, to);
    if (node.as<Bitcast>()) return apply_bitcast(x[0], from, to);
    const Fn fn = node.as<Pointwise>()->fn;
    if (fn == Fn::Sigmoid && to == DType::F32 && k.context().uses_halves) {
      return spell("quick_reciprocal(1 + quick_exp(-$))", x[0]);
    }
    return apply_function(fn, from, x);
  };
  size_t count = 1;
  for (const Value input : node.inputs()) count = std::max(count, (*this)[input].size());
  Lanes results;
  for (int i = 0; i < count; ++i) {
    Lanes operands;
    for (const Value input : node.inputs()) operands.push_back(lane((*this)[input], i));
    results.push_back(k.let(to, apply_to(operands)));
  }
  return results;
}

Lanes Expression::gather(const Node& node, int stream) {
  Kernel& k = shared_->kernel;
  const View& data = shared_->fusion.input(node.input(0));
  const Axes& axes = node.as<Gather>()->axes;
  const Term stride = lane_stride(shared_->streams[stream]);
  size_t count = 1;
  for (size_t j = 0; j < axes.size(); ++j)
    count = std::max(count, (*this)[node.input(j + 1)].size());

  Lanes results;
  for (int i = 0; i < count; ++i) {
    Term offset = offsets_[stream] + stride * i;
    Term exists = 1;
    for (size_t j = 0; j < axes.size(); ++j) {
      const Term index = lane((*this)[node.input(j + 1)], i);
      const auto [distance, is_inside] =
          is_known_inside(shared_->fusion, node.input(j + 1), data.shape[axes[j]])
              ? std::pair(spell("(int)$", index) * k.size(data.strides[axes[j]]), Term(1))
              : k.checked_offset(data, axes[j], index);
      offset = offset + distance;
      exists = exists & is_inside;
    }
    if (count == 1) return read(data, stride, offset, exists);
    results.push_back(read(data, 0, offset, exists)[0]);
  }
  return results;
}

Term Expression::lane_stride(const View& view) const {
  return shared_->width == 1 ? 0 : shared_->kernel.size(view.strides[shared_->lane_axis]);
}

int Expression::piece_of(const View& view) const {
  return vector_width(view, shared_->fusion.shape, {shared_->lane_axis}, shared_->width);
}

Lanes Expression::read(const View& view, const Term& stride, const Term& offset,
                       const Term& exists) {
  Kernel& k = shared_->kernel;
  const int count = stride.is(0) ? 1 : shared_->width;
  Lanes values;
  while (std::ssize(values) < count) {
    const Term place = offset + stride * values.size();
    if (view.buffer->kind == Buffer::Kind::Positions) {
      values.push_back(k.let(DType::I64, k.size(view.offset) + place));
      continue;
    }
    const Lanes piece = k.load(k.pointer(view) + place, count > 1 ? piece_of(view) : 1, exists);
    values.insert(values.end(), piece.begin(), piece.end());
  }
  return values;
}

void Expression::store(size_t output, const Term& is_wanted) {
  Kernel& k = shared_->kernel;
  const View& view = shared_->streams[output];
  const Lanes values = (*this)[shared_->fusion.body.outputs()[output]];
  const Term stride = lane_stride(view);
  const int count = stride.is(0) ? 1 : shared_->width;
  const int piece = count > 1 ? piece_of(view) : 1;
  k.when(is_wanted, [&] {
    for (int first = 0; first < count; first += piece) {
      Lanes some;
      for (int i = 0; i < piece; ++i) some.push_back(lane(values, first + i));
      k.store(k.pointer(view) + (offsets_[output] + stride * first), some);
    }
  });
}

void Expression::store_all(const Term& is_wanted) {
  // No load can move past a store, so they all go first.
  for (const Value output : shared_->fusion.body.outputs()) (*this)[output];
  for (size_t i = 0; i < shared_->fusion.outputs.size(); ++i) store(i, is_wanted);
}

}  // namespace kiln::gpu
