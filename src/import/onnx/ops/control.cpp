#include "compose/control.h"

#include <algorithm>

#include "compose/indexing.h"
#include "compose/shapes.h"
#include "import/onnx/element_type.h"
#include "import/onnx/flow.h"
#include "import/onnx/ops/delegate.h"
#include "import/onnx/registry.h"
#include "ops/constant.h"

namespace kiln::onnx {
namespace {

template <class T>
std::vector<T> part(const std::vector<T>& all, size_t begin, size_t end) {
  return {all.begin() + static_cast<ptrdiff_t>(begin), all.begin() + static_cast<ptrdiff_t>(end)};
}

template <class T>
std::vector<T> chained(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values tensors(const Items& items) {
  Values values;
  for (const Item& item : items) values.push_back(item.tensor());
  return values;
}

// The body's outputs, of which there must be at least `least`.
Items lower_body(const Node& node, Builder& b, const Items& arguments, size_t least) {
  Items results = node.lower("body", b, arguments);
  if (results.size() < least)
    fail("the body has {} outputs, but needs at least {}", results.size(), least);
  for (Item& result : results) result = with_merged_cases(b, result);
  return results;
}

Items if_else(const Node& node, Builder& b) {
  return branch_on(b, node.input(0), node.freedom(), [&](Builder& inner, bool is_true) {
    return node.lower(is_true ? "then_branch" : "else_branch", inner, {});
  });
}

// A body runs only while its condition is true.
Items run_iteration(const Node& node, Builder& b, Value iteration, const Items& carried) {
  Items out = lower_body(node, b, chained({iteration, b.scalar(DType::Bool, 1)}, carried),
                         1 + carried.size());
  const auto only_element = [](Builder& inner, const Values& x) {
    return Variants{as_scalar(inner, x[0])};
  };
  out[0] = with_merged_cases(b, Item(for_each_case(b, {out[0].variant()}, only_element)[0]));
  return out;
}

Items compiled_loop(const Node& node, Builder& b, const Items& first) {
  const auto count =
      node.has_input(0) ? std::optional(only_element_of(b, node.input(0))) : std::nullopt;
  const auto body = [&](Builder& inner, Value iteration, const Items& carried) {
    const Items out = run_iteration(node, inner, iteration, carried);
    const size_t end = 1 + carried.size();
    const Items next = part(out, 1, end);
    if (std::ranges::any_of(next, &Item::is_variant))
      fail("the rank of a carried value depends on data, but must stay the same");
    return ItemState{out[0].tensor(), next, tensors(part(out, end, out.size()))};
  };
  return repeat(b, count, {optional_input(node, 1), first}, body);
}

// Where no iteration is built, only the model's declaration tells the type of a stack.
Value empty_stack(Builder& b, const proto::ValueInfo& slice) {
  Sizes sizes = {0};
  if (slice.shape) {
    for (const WrittenSize& size : *slice.shape) sizes.push_back(size.number.value_or(0));
  }
  return b.constant(Tensor(find_dtype(slice.element_type).value_or(DType::F32), sizes));
}

Items unrolled_loop(const Node& node, Builder& b, Items carried) {
  const std::vector<proto::ValueInfo>& outputs = node.graph("body").outputs;
  const size_t end = 1 + carried.size();
  std::vector<Values> stacks(std::max(outputs.size(), end) - end);
  unroll(b, optional_input(node, 0), optional_input(node, 1), [&](Value iteration) {
    const Items out = run_iteration(node, b, iteration, carried);
    carried = part(out, 1, end);
    for (size_t i = 0; i < stacks.size(); ++i)
      stacks[i].push_back(unsqueeze(b, out[end + i].tensor(), {0}));
    return out[0].tensor();
  });
  for (size_t i = 0; i < stacks.size(); ++i) {
    carried.emplace_back(stacks[i].empty() ? empty_stack(b, outputs[end + i])
                                           : b.concat(stacks[i], 0));
  }
  return carried;
}

bool can_compile(const Node& node, const Items& carried) {
  if (std::ranges::all_of(carried, &Item::is_tensor)) return true;
  // One iteration is built in place, and so cannot be tried out first.
  const bool runs_once =
      node.has_input(0) && scalar_of(node.input(0)) == 1 && !may_be_false(optional_input(node, 1));
  const auto can_carry = [](const Item& x) { return x.is_tensor() || x.is_sequence(); };
  return !runs_once && std::ranges::all_of(carried, can_carry) &&
         leaves_length_open(node.freedom());
}

Items loop(const Node& node, Builder& b) {
  const Items& inputs = node.items();
  const Items first = part(inputs, std::min<size_t>(2, inputs.size()), inputs.size());
  if (!can_compile(node, first)) return unrolled_loop(node, b, first);
  try {
    return compiled_loop(node, b, first);
  } catch (const Error& error) {
    // The body may need a fixed iteration number, as for an axis, or change a rank.
    try {
      return unrolled_loop(node, b, first);
    } catch (const Error&) {
      throw Error(error.what());
    }
  }
}

// A list with an entry for each of `count` tensors, which is 0 by default.
Sizes entries(const Node& node, std::string_view name, size_t count) {
  Sizes list = node.integers(name, Sizes(count, 0));
  if (list.size() != count)
    fail("attribute \"{}\" has {} entries, but needs {}", name, list.size(), count);
  return list;
}

size_t state_count(const Node& node, size_t inputs) {
  const int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > static_cast<int64_t>(inputs))
    fail("\"num_scan_inputs\" is {}, but must be from 1 to {}", scanned, inputs);
  return inputs - scanned;
}

Values slices_at(Builder& b, const Values& sources, Value iteration) {
  Values slices;
  for (const Value source : sources)
    slices.push_back(squeeze(b, slice_at(b, source, iteration), {0}));
  return slices;
}

Dim common_size(Builder& b, const Values& values, int axis) {
  for (const Value x : values) {
    resolve_axis(axis, x.rank());
    b.require(equal(x.dim(axis), values[0].dim(axis)),
              "the inputs to be scanned have lengths {} and {}",
              {values[0].dim(axis), x.dim(axis)});
  }
  return values[0].dim(axis);
}

// Along the first axis of `sources`.
Values scan_rows(const Node& node, Builder& b, const Values& states, Values sources,
                 std::string_view directions) {
  const Dim length = common_size(b, sources, 0);
  const Sizes is_reversed = entries(node, directions, sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    if (is_reversed[i] != 0) sources[i] = reverse(b, sources[i], 0);
  }
  const auto body = [&](Builder& inner, Value iteration, const Values& carried) {
    const Items arguments = to_items(chained(carried, slices_at(inner, sources, iteration)));
    const Values out = tensors(lower_body(node, inner, arguments, carried.size()));
    return LoopState{{}, part(out, 0, carried.size()), part(out, carried.size(), out.size())};
  };
  return kiln::loop(b, length, {{}, states}, body);
}

Values scan(const Node& node, Builder& b) {
  const Values inputs = node.inputs();
  const size_t states = state_count(node, inputs.size());
  Values sources = part(inputs, states, inputs.size());
  const Sizes input_axes = entries(node, "scan_input_axes", sources.size());
  for (size_t i = 0; i < sources.size(); ++i)
    sources[i] = b.transpose(sources[i], inverse(first_axis_to(input_axes[i], sources[i].rank())));

  Values results = scan_rows(node, b, part(inputs, 0, states), sources, "scan_input_directions");
  const Sizes output_axes = entries(node, "scan_output_axes", results.size() - states);
  const Sizes is_reversed = entries(node, "scan_output_directions", output_axes.size());
  for (size_t i = 0; i < output_axes.size(); ++i) {
    Value& stack = results[states + i];
    if (is_reversed[i] != 0) stack = reverse(b, stack, 0);
    stack = b.transpose(stack, first_axis_to(output_axes[i], stack.rank()));
  }
  return results;
}

Value pad_rows(Builder& b, Value x, const Dim& rows) {
  Shape after(x.rank(), 0);
  after[0] = rows - x.dim(0);
  return b.pad(x, Shape(x.rank(), 0), after, b.scalar(x.dtype(), 0));
}

// In opset 8 all tensors start with a batch axis, and each member has a length of its own.
Values batched_scan(const Node& node, Builder& b) {
  node.input(1);
  const Values inputs = tensors(part(node.items(), 1, node.items().size()));
  const size_t states = state_count(node, inputs.size());
  const Dim longest = common_size(b, part(inputs, states, inputs.size()), 1);
  const Dim batch = common_size(b, inputs, 0);
  if (node.has_input(0)) require_shape(b, "sequence_lens", node.input(0), {batch});

  const auto scan_member = [&](Builder& inner, Value member, const Values& /*carried*/) {
    const Values own = slices_at(inner, inputs, member);
    const Dim length = node.has_input(0)
                           ? only_element_of(inner, slice_at(inner, node.input(0), member))
                           : longest;
    Values sources = part(own, states, own.size());
    for (Value& source : sources) source = inner.slice(source, 0, 0, length);
    Values results = scan_rows(node, inner, part(own, 0, states), sources, "directions");
    for (size_t i = states; i < results.size(); ++i)
      results[i] = pad_rows(inner, results[i], longest);
    return LoopState{{}, {}, results};
  };
  return kiln::loop(b, batch, {}, scan_member);
}

// What the body gives where `element_of(i)` stands for each input `i` that is a sequence.
Values map_elements(const Node& node, Builder& b, const std::function<Value(size_t)>& element_of) {
  const Items& inputs = node.items();
  Items arguments;
  for (size_t i = 0; i < inputs.size(); ++i)
    arguments.push_back(inputs[i].is_sequence() ? Item(element_of(i)) : inputs[i]);
  return tensors(lower_body(node, b, arguments, 0));
}

Items unrolled_map(const Node& node, Builder& b, int64_t length) {
  std::vector<bool> is_listed;
  for (const Item& x : node.items())
    is_listed.push_back(x.is_sequence() && x.sequence().is_listed());
  std::vector<Values> lists(node.graph("body").outputs.size());
  for (int64_t position = 0; position < length; ++position) {
    const Values out = map_elements(node, b, [&](size_t i) {
      const Item& input = node.items()[i];
      return is_listed[i] ? input.values()[position] : input.sequence().at(b, b.from_dim(position));
    });
    for (size_t i = 0; i < out.size(); ++i) lists[i].push_back(out[i]);
  }
  Items results;
  for (const Values& list : lists) results.emplace_back(Sequence::of(list));
  return results;
}

Items sequence_map(const Node& node, Builder& b) {
  const Dim length = node.item(0).sequence().length();
  for (const Item& input : node.items()) {
    const Dim own = input.is_sequence() ? input.sequence().length() : length;
    b.require(equal(own, length), "the sequences have lengths {} and {}", {length, own});
  }
  if (node.item(0).sequence().is_listed() || length == 1)
    return unrolled_map(node, b, length.constant());
  const auto body = [&](Builder& inner, Value iteration, Items so_far) {
    const Values out = map_elements(
        node, inner, [&](size_t i) { return node.items()[i].sequence().at(inner, iteration); });
    for (size_t i = 0; i < out.size(); ++i)
      so_far[i] = so_far[i].sequence() + Sequence::of({out[i]});
    return ItemState{.carried = std::move(so_far)};
  };
  return repeat(b, length, {.carried = Items(node.graph("body").outputs.size(), Sequence())}, body);
}

}  // namespace

Operators control_operators() {
  return {
      {"If", 1, if_else},         //
      {"Loop", 1, loop},          //
      {"Scan", 8, batched_scan},  //
      {"Scan", 9, scan},          //
      {"SequenceMap", 17, sequence_map},
  };
}

}  // namespace kiln::onnx
