#include "targets/cpu/generator.h"

#include "ir/condition.h"
#include "ops/integer_ops.h"
#include "targets/cpu/anchors.h"
#include "targets/cpu/denormals.h"
#include "targets/cpu/kernels/attention/attention.h"
#include "targets/cpu/kernels/forest.h"
#include "targets/cpu/kernels/loops.h"
#include "targets/cpu/kernels/planar_window.h"
#include "targets/cpu/kernels/quantize.h"
#include "targets/cpu/kernels/scan.h"
#include "targets/cpu/kernels/scatter.h"
#include "targets/cpu/kernels/sizes.h"
#include "targets/cpu/transposes.h"

namespace kiln::cpu {

void CpuGenerator::loops(ProgramBuilder& steps, std::string description, const Fusion& fusion,
                         const Axes& order) {
  const LoopsConfig config = choose_loops(fusion, order, options_.machine);
  const Value data =
      config.vector.empty() ? Value() : gathered_across(fusion, config.vector.back());
  Dim transposes = 0;
  if (data) {
    // A copy in which the lanes are neighbours pays if its elements are read twice on average.
    const Dim reads = element_count(fusion.shape) * static_cast<int64_t>(data.use_count());
    transposes = at_least(reads, 2 * element_count(data.shape())).indicator();
  }
  if (transposes != 0) {
    Fusion on_copy = fusion;
    View& view = on_copy.inputs[data.index()];
    view = transposed_if(steps, view, config.vector.back(), transposes);
    add_kernel(steps, {description}, choose_loops(on_copy, order, options_.machine), on_copy, {},
               transposes);
  }
  if (transposes != 1)
    add_kernel(steps, {std::move(description)}, config, fusion, {}, 1 - transposes);
}

void CpuGenerator::anchored(ProgramBuilder& steps, const Fusion& fusion) {
  lower_anchor(*this, steps, fusion);
}

void CpuGenerator::sizes(ProgramBuilder& steps, const DimTensor& op, const View& result) {
  add_kernel(steps, {"sizes"}, SizesConfig{op}, {no_body_}, {result});
}

void CpuGenerator::scan(ProgramBuilder& steps, const Scan& op, const View& x, const View& result) {
  add_kernel(steps, {"cumulate"}, ScanConfig{op}, {no_body_}, {x, result});
}

void CpuGenerator::scatter(ProgramBuilder& steps, const Scatter& op, const View& result,
                           const View& updates, const std::vector<View>& indices) {
  std::vector<View> operands{result, updates};
  operands.insert(operands.end(), indices.begin(), indices.end());
  add_kernel(steps, {"scatter"}, ScatterConfig{op}, {no_body_}, std::move(operands));
}

void CpuGenerator::update_cache(ProgramBuilder& steps, const std::vector<View>& inputs,
                                const View& result) {
  std::vector<View> operands = inputs;
  operands.push_back(result);
  add_kernel(steps, {"update cache"}, UpdateCacheConfig{}, {no_body_}, std::move(operands));
}

void CpuGenerator::forest(ProgramBuilder& steps, const Forest& op, const std::vector<View>& inputs,
                          const View& result) {
  add_kernel(steps, {"forest"}, ForestConfig{op}, {no_body_},
             {inputs[0], inputs[1], inputs[2], result});
}

bool CpuGenerator::is_planar(const Fusion& fusion, bool is_returned) const {
  return prefers_planar_window(fusion, is_returned, options_.machine);
}

bool CpuGenerator::has_weights(const View& packed) const {
  const std::string name = identity(packed.buffer->contents);
  return packed_.contains(name) || weights_.holds(name);
}

void CpuGenerator::note_weights(const View& packed) {
  packed_.insert(identity(packed.buffer->contents));
}

std::vector<View> CpuGenerator::tables_of(const Fusion& fusion) {
  std::vector<View> tables;
  for (const Node& node : fusion.body.nodes()) {
    if (const auto* table = node.as<Table>())
      tables.push_back(constant_view(pack_table(table->entries)));
  }
  return tables;
}

void CpuGenerator::add_call(ProgramBuilder& steps, Names names, const Fusion& fusion,
                            const Dim& is_taken, std::optional<KernelCall> call) {
  if (!call) return;
  call->launch.description = std::move(names.description);
  call->launch.layer = std::move(names.layer);
  call->launch.denormals = denormals_of(fusion);
  call->launch.items *= is_taken;
  call->launch.flops *= is_taken;
  steps.add_kernel(std::move(*call));
}

}  // namespace kiln::cpu
