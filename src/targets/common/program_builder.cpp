#include "targets/common/program_builder.h"

#include <span>

#include "ops/constant_ops.h"
#include "ops/movement.h"

namespace kiln {
namespace {

bool is_whole_constant(const View& view) {
  return view.is_constant() && view.shape == view.buffer->type.shape &&
         view.is_dense(all_axes(view.rank()));
}

View transposed_constant(const Tensor& tensor, const Axes& order) {
  return transposed(constant_view(folded(Transpose{order}, {tensor})), inverse(order));
}

}  // namespace

ProgramBuilder::ProgramBuilder(Generator& generator) : generator_(generator) {
  program_.segments.emplace_back();
}

void ProgramBuilder::add_check(const Check& check) {
  program_.segments.back().checks.emplace_back(check, origin_);
}

// Placing a program's constants points them at memory that is still to be filled. The recipes that
// fill it may read the same constants through views, which therefore must not share those buffers.
void ProgramBuilder::take_over(std::shared_ptr<Buffer>& buffer) {
  if (!buffer || buffer->kind != Buffer::Kind::Constant) return;
  std::shared_ptr<Buffer>& own = own_constants_[buffer];
  if (!own) own = std::make_shared<Buffer>(*buffer);
  buffer = own;
}

void ProgramBuilder::add_result(View result) {
  take_over(result.buffer);
  program_.results.push_back(std::move(result));
}

void ProgramBuilder::add_kernel(KernelCall call) {
  for (Argument& argument : call.launch.arguments) take_over(argument.buffer);
  program_.segments.back().steps.push_back({origin_, std::move(call)});
}

void ProgramBuilder::add_host_call(HostCall call) {
  for (View& input : call.inputs) take_over(input.buffer);
  const bool is_last = ends_segment(call.op);
  program_.segments.back().steps.push_back({origin_, std::move(call)});
  if (is_last) program_.segments.emplace_back();
}

void ProgramBuilder::copy(const View& from, const View& to, std::string description) {
  if (element_count(to.shape) == 0) return;
  if (from.buffer == to.buffer && from.offset == to.offset && from.strides == to.strides) return;
  Graph body;
  body.set_outputs({body.add_parameter({to.dtype(), to.shape})});
  generator_.loops(*this, std::move(description), {body, {from}, {to}, to.shape}, to.order());
}

void ProgramBuilder::carry_over(const View& from, const View& to) {
  carry_over(from, to, [&] { copy(from, to, "copy cache"); });
}

void ProgramBuilder::carry_over(const View& from, const View& to,
                                const std::function<void()>& add_steps) {
  std::vector<Step>& steps = program_.segments.back().steps;
  const size_t count = steps.size();
  add_steps();
  for (Step& step : std::span(steps).subspan(count)) step.carries = {from.buffer, to.buffer};
}

View ProgramBuilder::copied(const View& view, const Axes& order, std::optional<DType> dtype) {
  if (is_whole_constant(view) && !dtype) return transposed_constant(view.buffer->contents, order);
  View result =
      new_view(Buffer::Kind::Temporary, {dtype.value_or(view.dtype()), view.shape}, order);
  copy(view, result);
  return result;
}

View ProgramBuilder::contiguous(const View& view, const Axes& order) {
  const bool has_memory = view.buffer->kind != Buffer::Kind::Positions;
  return has_memory && view.is_contiguous(order.back()) ? view : copied(view, order);
}

void ProgramBuilder::pad(const View& x, const Shape& before, const View& fill, View whole) {
  const auto fill_part = [&](const View& part) {
    copy({fill.buffer, part.shape, Shape(part.rank()), fill.offset}, part, "fill");
  };
  for (const int axis : whole.order()) {
    const Dim end = before[axis] + x.shape[axis];
    fill_part(sliced(whole, axis, 0, before[axis]));
    fill_part(sliced(whole, axis, end, whole.shape[axis] - end));
    whole = sliced(whole, axis, before[axis], x.shape[axis]);
  }
  copy(x, whole);
}

}  // namespace kiln
