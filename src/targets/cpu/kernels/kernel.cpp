#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

Val Kernel::pass(const Argument& argument) {
  std::vector<Argument>& arguments = launch_.arguments;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == argument) return passed_[i];
  }
  passed_.push_back(Code::argument(static_cast<int>(arguments.size())));
  arguments.push_back(argument);
  return passed_.back();
}

Val Kernel::size(const Dim& dim) {
  return dim.is_constant() ? Val(dim.constant()) : pass({nullptr, dim});
}

Val Kernel::address(const View& view) {
  const Dim bytes = view.offset * size_of(view.dtype());
  return view.buffer->kind == Buffer::Kind::Positions ? size(bytes) : pass({view.buffer, bytes});
}

Val Kernel::stride(const View& view, int axis) {
  return size(view.strides[axis] * size_of(view.dtype()));
}

Val Kernel::reserve_scratch(const Dim& bytes) {
  const Val start = scratch() + size(launch_.scratch_bytes);
  launch_.scratch_bytes += round_up(bytes, kCacheLineBytes);
  return start;
}

Val Kernel::filled_scratch(Val element, const Dim& count) {
  const int width = machine().lanes();
  const int64_t bytes = size_of(element.dtype());
  const Val start = reserve_scratch(round_up(count, width) * bytes);
  loop(0, size(count), width, [&](Val i) { store(start + i * bytes, element, {width}); });
  return start;
}

std::vector<Val> Kernel::coordinates(Val index, const Shape& sizes) {
  std::vector<Val> result(sizes.size());
  size_t outermost = 0;
  while (outermost < sizes.size() && sizes[outermost] == 1) ++outermost;
  for (size_t axis = sizes.size(); axis-- > outermost;) {
    if (sizes[axis] == 1) continue;
    const Val rest = axis == outermost ? Val(0) : quotient(index, size(sizes[axis]));
    result[axis] = rest.is(0) ? index : index - rest * size(sizes[axis]);
    index = rest;
  }
  return result;
}

Val Kernel::offset(const View& view, const Shape& shape, const Axes& axes, Val index) {
  const std::vector<Run> walk = runs(shape, view.strides, axes);
  Shape sizes;
  for (const Run& run : walk) sizes.push_back(run.size);
  const std::vector<Val> position = coordinates(index, sizes);
  Val bytes = 0;
  for (size_t i = 0; i < walk.size(); ++i) {
    bytes = bytes + position[i] * size(walk[i].stride * size_of(view.dtype()));
  }
  return bytes;
}

Val Kernel::indexed_offset(const View& view, int axis, Val index, const Lanes& lanes) {
  const Val count = size(view.shape[axis]);
  const Val given = convert(index, DType::I64);
  const Val position = select(given < 0, given + count, given);
  const Val outside = ~in_range(position, count);
  fail_if(any(position.lanes() > 1 ? outside & mask(lanes) : outside), kIndexOutOfRange);
  return position * stride(view, axis);
}

void Kernel::sweep(Val from, Val to, const Dim& count,
                   const std::function<void(Val, Lanes)>& body) {
  sweep(from, to, count, machine().lanes(), body);
}

void Kernel::sweep(Val from, Val to, const Dim& count, int width,
                   const std::function<void(Val, Lanes)>& body) {
  const Dim left_over = floor_mod(count, width);
  const Val whole = left_over == 0 ? to : size(count - left_over);
  loop(from, left_over == 0 ? to : no_more_than(to, whole), width,
       [&](Val i) { body(i, {width}); });
  if (left_over != 0) when(whole < to, [&] { body(whole, {width, size(left_over)}); });
}

void Kernel::repeat(int64_t count, const std::function<void(Val)>& body, int64_t max_written_out) {
  if (count > max_written_out) return loop(count, body);
  for (int64_t i = 0; i < count; ++i) body(i);
}

void Kernel::in_groups(const Dim& count, int group, const std::function<void(Val, int)>& body) {
  const Val whole = size(floor_div(count, group) * group);
  loop(0, whole, group, [&](Val first) { body(first, group); });
  loop(whole, size(count), 1, [&](Val first) { body(first, 1); });
}

void Kernel::unrolled_loop(int64_t end, int64_t step, const std::function<void(Val)>& body) {
  int64_t turns = 4;
  while (end % (turns * step) != 0 && turns > 1) --turns;
  loop(0, end, turns * step, [&](Val first) {
    for (int64_t i = 0; i < turns; ++i) body(first + i * step);
  });
}

}  // namespace kiln::cpu
