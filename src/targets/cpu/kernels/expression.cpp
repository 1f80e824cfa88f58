#include "targets/cpu/kernels/expression.h"

#include <algorithm>
#include <unordered_set>

#include "ops/indexing.h"
#include "ops/integer_ops.h"
#include "ops/matmul.h"
#include "targets/cpu/code/formats.h"
#include "targets/cpu/code/math.h"
#include "targets/cpu/code/native_f16.h"
#include "targets/cpu/kernels/elementwise.h"
#include "targets/cpu/kernels/quantize.h"

namespace kiln::cpu {
namespace {

constexpr int kInstructionsOnBytes = 8;
// Erf and tanh are long chains that keep only two values alive, so 16 registers hold six of them.
constexpr int kJoinedSaturatingVectors = 6;

using AxisSet = std::vector<bool>;

// Whether it is quicker on several vectors at once. Quantised values fill only a quarter of one.
bool gains_by_joining(const Node& node) {
  if (const auto* op = node.as<Pointwise>()) return is_costly(op->fn) && node.inputs().size() == 1;
  const auto widens = [](const Node* user) { return user->as<DequantizeBytes>() != nullptr; };
  return node.as<Table>() ||
         (node.as<QuantizeSteps>() && std::ranges::none_of(node.output().users(), widens));
}

bool is_saturating(const Node& node) {
  const auto* op = node.as<Pointwise>();
  return op != nullptr && (op->fn == Fn::Erf || op->fn == Fn::Tanh);
}

bool is_float_product(const Node* anchor) {
  return anchor != nullptr && (anchor->as<Conv>() || anchor->as<MatMul>());
}

// Whether it is the sigmoid of x * sigmoid(x), and nothing else reads it.
bool is_gate_of_silu(const Node& node, const Graph& body) {
  const auto is = [](const Node& n, Fn fn) {
    return n.as<Pointwise>() && n.as<Pointwise>()->fn == fn;
  };
  const Value gate = node.output();
  if (!is(node, Fn::Sigmoid) || gate.dtype() != DType::F32 || gate.users().size() != 1 ||
      std::ranges::count(body.outputs(), gate) > 0)
    return false;
  const Node& user = *gate.users()[0];
  return is(user, Fn::Mul) && std::ranges::count(user.inputs(), node.input(0)) == 1;
}

bool undoes_quantizing(const Node& node) {
  const auto* maker = node.as<DequantizeBytes>() ? node.input(0).made_by<QuantizeSteps>() : nullptr;
  return maker != nullptr && node.input(0).node()->input(1) == node.input(2) &&
         !(maker->may_be_nan && is_signed(node.input(0).dtype()));
}

}  // namespace

// What is the same at all positions.
struct Expression::Shared {
  Kernel& kernel;
  const Fusion& fusion;
  Axes vector_axes;
  std::vector<View> streams;  // the outputs come first
  std::unordered_map<Value, int> stream_of;
  std::unordered_map<Value, AxisSet> variation;  // the axes along which each value changes
  std::unordered_map<const Node*, Val> tables;   // their addresses

  Val apply(const Node& node, const std::vector<Val>& operands) const {
    const DType dtype = node.output().dtype();
    if (node.as<Cast>()) return apply_cast(operands[0], dtype);
    if (node.as<Bitcast>()) return apply_bitcast(operands[0], node.input(0).dtype(), dtype);
    if (const auto* op = node.as<QuantizeSteps>())
      return quantize_steps(operands[0], operands[1], op->may_be_nan);
    if (node.as<DequantizeBytes>()) return dequantize_bytes(operands[0], operands[1], operands[2]);
    if (node.as<Table>()) return look_up(kernel, tables.at(&node), operands[0], dtype);
    // Where a layer's products may round to 16 bits, so may its activation.
    if (kernel.machine().multiplies_in_i16 && is_float_product(fusion.anchor) &&
        is_gate_of_silu(node, fusion.body))
      return rough_sigmoid_f32(operands[0]);
    return apply_function(node.as<Pointwise>()->fn, operands);
  }

  Val lane_stride(int stream) const {
    const View& view = streams[stream];
    const std::vector<Run> walk = runs(fusion.shape, view.strides, vector_axes);
    return walk.empty() ? Val(0) : kernel.size(walk.back().stride * size_of(view.dtype()));
  }

  void find_variation(Value value) {
    AxisSet axes(fusion.shape.size());
    const Node* node = value.node();
    const auto stream = stream_of.find(value);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      bool changes = stream != stream_of.end() && streams[stream->second].strides[axis] != 0;
      for (size_t i = 0; node != nullptr && i < node->inputs().size(); ++i) {
        // An operand that is not streamed belongs to an anchor, or to a Gather.
        changes |= is_elementwise_input(*node, i) ? variation.at(node->input(i))[axis]
                                                  : stream == stream_of.end();
      }
      axes[axis] = changes && value.dim(static_cast<int>(axis)) != 1;
    }
    variation[value] = std::move(axes);
  }
};

Expression::Expression(Kernel& kernel, const Axes& vector_axes) {
  const Fusion& fusion = kernel.fusion();
  auto shared = std::make_shared<Shared>(Shared{kernel, fusion, vector_axes, fusion.streams()});
  int stream = static_cast<int>(fusion.outputs.size());
  for (const auto& [value, view] : fusion.loads()) shared->stream_of[value] = stream++;
  for (const Value parameter : fusion.body.parameters()) shared->find_variation(parameter);
  for (const Node& node : fusion.body.nodes()) {
    shared->find_variation(node.output());
    if (node.as<Table>())
      shared->tables.emplace(&node,
                             kernel.address(kernel.operands().tables[shared->tables.size()]));
  }
  for (const View& view : shared->streams) addresses_.push_back(kernel.address(view));
  shared_ = std::move(shared);
}

Expression Expression::at(const Axes& axes, Val index) const {
  Expression moved = *this;
  for (size_t i = 0; i < addresses_.size(); ++i) {
    moved.addresses_[i] =
        addresses_[i] +
        shared_->kernel.offset(shared_->streams[i], shared_->fusion.shape, axes, index);
  }
  return moved;
}

Expression Expression::across(Val index, const Lanes& lanes) const {
  Expression moved = at(shared_->vector_axes, index);
  moved.lanes_ = lanes;
  return moved;
}

bool Expression::varies(Value value, const Axes& axes) const {
  const AxisSet& changing = shared_->variation.at(value);
  return std::ranges::any_of(axes, [&](int axis) { return changing[axis]; });
}

Val Expression::operator[](Value value) {
  if (!knows(value)) define(value, compute(value));
  return known_.at(value);
}

Val Expression::compute(Value value) {
  const Node* node = value.node();
  if (const auto stream = shared_->stream_of.find(value); stream != shared_->stream_of.end()) {
    const Val address = addresses_[stream->second];
    return read(stream->second, node != nullptr ? address + displacement(*node) : address);
  }
  if (node == nullptr) {
    const View& view = shared_->fusion.input(value);
    return constant_element(shared_->kernel, view.buffer->contents, view.offset.constant());
  }
  if (undoes_quantizing(*node) &&
      (!knows(node->input(0)) || knows(node->input(0).node()->input(0)))) {
    const Val steps = (*this)[node->input(0).node()->input(0)];
    const Val scale = (*this)[node->input(1)];
    return fake_quantize(steps, scale, (*this)[node->input(2)]);
  }
  std::vector<Val> operands;
  for (const Value input : node->inputs()) operands.push_back((*this)[input]);
  return shared_->apply(*node, operands);
}

// `address` is that of the first lane, or has a displacement for each lane.
Val Expression::read(int stream, Val address) const {
  Kernel& k = shared_->kernel;
  const View& view = shared_->streams[stream];
  const Val stride = shared_->lane_stride(stream);
  const auto of_each_lane = [&] {
    return k.typed(address + k.lane_numbers(DType::I64, lanes_.width) * stride, DType::I64);
  };
  if (view.buffer->kind == Buffer::Kind::Positions) return of_each_lane() >> 3;
  if (address.lanes() > 1) return widen(k.gather(view.dtype(), of_each_lane(), lanes_));
  if (stride.is(0)) return widen(k.load(view.dtype(), address));
  return widen(k.load_strided(view.dtype(), address, stride, lanes_));
}

// The bytes that a Gather's indices add to its stream's address.
Val Expression::displacement(const Node& gather) {
  if (const auto found = displacements_.find(&gather); found != displacements_.end()) {
    return found->second;
  }
  Kernel& k = shared_->kernel;
  const View& data = shared_->fusion.input(gather.input(0));
  const Axes& axes = gather.as<Gather>()->axes;
  Val bytes = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    bytes = bytes + k.indexed_offset(data, axes[i], (*this)[gather.input(i + 1)], lanes_);
  }
  return displacements_[&gather] = bytes;
}

void Expression::hoist(const Values& roots, const Axes& axes) {
  Values pending = roots;
  Values seen;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (knows(value) || std::ranges::find(seen, value) != seen.end()) continue;
    seen.push_back(value);
    const Node* node = value.node();
    if (!varies(value, axes)) {
      (*this)[value];
    } else if (node != nullptr) {
      bool operands_vary = false;
      for (size_t i = 0; i < node->inputs().size(); ++i) {
        if (!is_elementwise_input(*node, i)) continue;
        pending.push_back(node->input(i));
        operands_vary |= varies(node->input(i), axes);
      }
      if (node->as<Gather>() && !operands_vary) displacement(*node);
    }
  }
}

void Expression::store(size_t output) {
  const int stream = static_cast<int>(output);
  const Value value = shared_->fusion.body.outputs()[output];
  // Narrowing rounds as a cast to a 16-bit float does, so that need not be done twice.
  const Val wide = is_half(value.dtype()) && value.made_by<Cast>()
                       ? apply_cast((*this)[value.node()->input(0)], DType::F32)
                       : (*this)[value];
  const Val stored = narrow_on(shared_->kernel.machine(), wide, value.dtype());
  const Val stride = shared_->lane_stride(stream);
  if (stride.is(0)) return shared_->kernel.store(addresses_[stream], lane(stored, 0));
  shared_->kernel.store_strided(addresses_[stream], stride, stored, lanes_);
}

void Expression::store_all() {
  for (size_t i = 0; i < shared_->fusion.outputs.size(); ++i) store(i);
}

void Expression::compute_together(std::span<Expression> positions, const Values& roots) {
  const Shared& shared = *positions[0].shared_;
  const std::list<Node>& nodes = shared.fusion.body.nodes();
  std::unordered_set<Value> needed(roots.begin(), roots.end());
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (positions[0].knows(node->output())) needed.erase(node->output());
    if (needed.contains(node->output()))
      needed.insert(node->inputs().begin(), node->inputs().end());
  }
  const size_t step = positions[0].joined_vectors();
  for (const Node& node : nodes) {
    if (!needed.contains(node.output())) continue;
    if (gains_by_joining(node)) {
      for (size_t i = 0; i < positions.size(); i += step) {
        compute_joined(positions.subspan(i, std::min(step, positions.size() - i)), node);
      }
    } else if (positions[0].has_bytes()) {
      // Requantising is a long chain too, so the positions take its steps in turn.
      for (Expression& here : positions) here[node.output()];
    }
  }
}

void Expression::compute_joined(std::span<Expression> positions, const Node& node) {
  const int width = positions[0].lanes_.width;
  std::vector<Val> operands;
  for (const Value input : node.inputs()) {
    std::vector<Val> parts;
    for (Expression& here : positions) parts.push_back(splat(here[input], width));
    operands.push_back(joined(parts));
  }
  const Val results = positions[0].shared_->apply(node, operands);
  for (size_t i = 0; i < positions.size(); ++i) {
    positions[i].define(node.output(), part(results, static_cast<int>(i) * width, width));
  }
}

int Expression::joined_vectors() const {
  const std::list<Node>& nodes = shared_->fusion.body.nodes();
  const auto saturating = std::ranges::count_if(nodes, is_saturating);
  const bool has_room =
      !has_bytes() && saturating == std::ranges::count_if(nodes, gains_by_joining);
  return saturating > 0 && has_room ? kJoinedSaturatingVectors : kJoinedVectors;
}

bool Expression::has_bytes() const {
  return std::ranges::any_of(shared_->fusion.body.nodes(), is_quantized_pointwise);
}

void Expression::store_together(std::span<Expression> positions) {
  compute_together(positions, positions[0].shared_->fusion.body.outputs());
  for (Expression& here : positions) here.store_all();
}

void Expression::prefetch(const Axes& axes) const {
  for (size_t i = 0; i < addresses_.size(); ++i) {
    const View& view = shared_->streams[i];
    if (std::ranges::any_of(axes, [&](int axis) { return view.strides[axis] != 0; })) {
      shared_->kernel.prefetch(addresses_[i]);
    }
  }
}

int Expression::instruction_count() const {
  int count = static_cast<int>(shared_->streams.size());
  for (const Node& node : shared_->fusion.body.nodes()) {
    const auto* pointwise = node.as<Pointwise>();
    count += pointwise != nullptr           ? cpu::instruction_count(pointwise->fn)
             : is_quantized_pointwise(node) ? kInstructionsOnBytes
                                            : 1;
  }
  return count;
}

}  // namespace kiln::cpu
