#include "targets/cpu/program_builder.h"

#include "ops/movement.h"
#include "targets/cpu/kernels/loops.h"

namespace kiln::cpu {
namespace {

bool is_whole_constant(const View& view) {
  return view.is_constant() && view.shape == view.buffer->type.shape &&
         view.is_dense(all_axes(view.rank()));
}

View transposed_constant(const Tensor& tensor, const Axes& order) {
  const Op op = Transpose{order};
  Bindings none;
  return transposed(constant_view(evaluate(op, {tensor}, op.infer({tensor.type()}), none)[0]),
                    inverse(order));
}

}  // namespace

ProgramBuilder::ProgramBuilder(Context& context, Jit& jit) : context_(context), jit_(jit) {
  program_.segments.emplace_back();
}

void ProgramBuilder::add_check(const Check& check) {
  program_.segments.back().checks.emplace_back(check, origin_);
}

void ProgramBuilder::add_kernel(std::string description, const std::function<void(Kernel&)>& emit) {
  Kernel kernel(context_);
  kernel.launch().description = std::move(description);
  emit(kernel);
  if (kernel.launch().items == 0) return;
  program_.segments.back().steps.push_back(
      {origin_, KernelCall{std::move(kernel.launch()), jit_.add(kernel)}});
}

void ProgramBuilder::add_host_call(HostCall call) {
  const bool ends_segment = !call.op.binds().empty();
  program_.segments.back().steps.push_back({origin_, std::move(call)});
  if (ends_segment) program_.segments.emplace_back();
}

void ProgramBuilder::copy(const View& from, const View& to, std::string description) {
  if (element_count(to.shape) == 0) return;
  if (from.buffer == to.buffer && from.offset == to.offset && from.strides == to.strides) return;
  Graph body;
  body.set_outputs({body.add_parameter({to.dtype(), to.shape})});
  add_kernel(std::move(description),
             [&](Kernel& k) { emit_loops(k, {body, {from}, {to}, to.shape}, to.order()); });
}

View ProgramBuilder::copied(const View& view, const Axes& order) {
  if (is_whole_constant(view)) return transposed_constant(view.buffer->contents, order);
  View result = new_view(Buffer::Kind::Temporary, {view.dtype(), view.shape}, order);
  copy(view, result);
  return result;
}

View ProgramBuilder::contiguous(const View& view, const Axes& order) {
  const bool has_memory = view.buffer->kind != Buffer::Kind::Positions;
  return has_memory && view.is_contiguous(order.back()) ? view : copied(view, order);
}

void ProgramBuilder::fill_border(View whole, const Shape& before, const Shape& inside,
                                 const View& fill) {
  const auto fill_part = [&](const View& part) {
    copy({fill.buffer, part.shape, Shape(part.rank()), fill.offset}, part, "fill");
  };
  for (const int axis : whole.order()) {
    const Dim end = before[axis] + inside[axis];
    fill_part(sliced(whole, axis, 0, before[axis]));
    fill_part(sliced(whole, axis, end, whole.shape[axis] - end));
    whole = sliced(whole, axis, before[axis], inside[axis]);
  }
}

}  // namespace kiln::cpu
