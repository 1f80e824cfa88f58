#include "targets/gpu/generator.h"

#include <algorithm>

#include "ops/pointwise.h"
#include "ops/update_cache.h"
#include "targets/gpu/anchors.h"
#include "targets/gpu/kernels/cache.h"
#include "targets/gpu/kernels/pointwise.h"
#include "targets/gpu/kernels/reduction.h"
#include "targets/gpu/kernels/serial.h"

namespace kiln::gpu {
namespace {

// Beyond this, the host is faster than a thread of a GPU, transfers included.
constexpr int64_t kLongestSerialLine = 4096;

bool is_short(Value walked, const Axes& axes) {
  const Dim length = element_count(permuted(walked.shape(), axes));
  return !length.is_constant() || length.constant() <= kLongestSerialLine;
}

}  // namespace

bool has_types_for(const Machine& machine, const Node& node) {
  const auto is_missing = [&](Value value) {
    const DType dtype = value.dtype();
    if (dtype == DType::F64) return !machine.has_f64;
    return node.as<Cast>() != nullptr && is_storage_only(dtype) && is_float(dtype);
  };
  return std::ranges::none_of(node.inputs(), is_missing) &&
         std::ranges::none_of(node.outputs(), is_missing);
}

bool GpuGenerator::has_kernel(const Node& node) const {
  if (node.as<UpdateCache>()) return true;  // which only moves bits
  if (!has_types_for(context_.machine, node) || node.as<Forest>()) return false;
  if (const auto* op = node.as<Scatter>()) return is_short(node.input(1), op->axes);
  if (const auto* op = node.as<Scan>())
    return !op->of_logarithms && is_short(node.input(0), {op->axis});
  return true;
}

void GpuGenerator::add_kernel(ProgramBuilder& steps, std::string description,
                              const std::function<void(Kernel&)>& emit) {
  Kernel kernel(context_);
  kernel.launch().description = std::move(description);
  emit(kernel);
  if (kernel.launch().items == 0) return;
  KernelSource source = kernel.finish();
  const auto [entry, is_new] = numbers_.try_emplace(source.text, numbers_.size());
  if (is_new) {
    kernels_.sources.push_back(std::move(source));
    kernels_.can_fail.push_back(kernel.can_fail());
  }
  steps.add_kernel({std::move(kernel.launch()), entry->second});
}

void GpuGenerator::loops(ProgramBuilder& steps, std::string description, const Fusion& fusion,
                         const Axes& order) {
  const auto emit = find_reduction(fusion.body) != nullptr ? emit_reduction : emit_pointwise;
  add_kernel(steps, std::move(description), [&](Kernel& k) { emit(k, fusion, order); });
}

void GpuGenerator::anchored(ProgramBuilder& steps, const Fusion& fusion) {
  lower_anchor(*this, steps, fusion);
}

void GpuGenerator::sizes(ProgramBuilder& steps, const DimTensor& op, const View& result) {
  add_kernel(steps, "sizes", [&](Kernel& k) { emit_sizes(k, op, result); });
}

void GpuGenerator::scan(ProgramBuilder& steps, const Scan& op, const View& x, const View& result) {
  add_kernel(steps, "cumulate", [&](Kernel& k) { emit_scan(k, op, x, result); });
}

void GpuGenerator::scatter(ProgramBuilder& steps, const Scatter& op, const View& result,
                           const View& updates, const std::vector<View>& indices) {
  add_kernel(steps, "scatter", [&](Kernel& k) { emit_scatter(k, op, result, updates, indices); });
}

void GpuGenerator::update_cache(ProgramBuilder& steps, const std::vector<View>& inputs,
                                const View& result) {
  const CacheUpdate update{inputs[0], inputs[1], inputs[2], result};
  steps.carry_over(update.cache, result, [&] {
    add_kernel(steps, "copy cache", [&](Kernel& k) { emit_old_rows(k, update); });
  });
  add_kernel(steps, "update cache", [&](Kernel& k) { emit_new_rows(k, update); });
}

}  // namespace kiln::gpu
