#pragma once

#include <unordered_map>

#include "targets/common/program_builder.h"
#include "targets/gpu/source/kernel.h"

namespace kiln::gpu {

// The distinct kernels of one plan, by number.
struct Kernels {
  std::vector<KernelSource> sources;
  std::vector<bool> can_fail;
};

// Chooses each kernel's algorithm, and writes its source.
class GpuGenerator final : public Generator {
 public:
  explicit GpuGenerator(const Context& context) : context_(context) {}

  void loops(ProgramBuilder& steps, std::string description, const Fusion& fusion,
             const Axes& order) override;
  void anchored(ProgramBuilder& steps, const Fusion& fusion) override;
  void sizes(ProgramBuilder& steps, const DimTensor& op, const View& result) override;
  void scan(ProgramBuilder& steps, const Scan& op, const View& x, const View& result) override;
  void scatter(ProgramBuilder& steps, const Scatter& op, const View& result, const View& updates,
               const std::vector<View>& indices) override;
  void update_cache(ProgramBuilder& steps, const std::vector<View>& inputs,
                    const View& result) override;
  bool has_kernel(const Node& node) const override;
  DType operand_type() const override { return context_.uses_halves ? DType::F16 : DType::F32; }

  const Context& context() const { return context_; }
  void add_kernel(ProgramBuilder& steps, std::string description,
                  const std::function<void(Kernel&)>& emit);
  Kernels take_kernels() { return std::move(kernels_); }

 private:
  Context context_;
  Kernels kernels_;
  std::unordered_map<std::string, int> numbers_;  // by source
};

// Whether the machine can compute with all the element types of `node`.
bool has_types_for(const Machine& machine, const Node& node);

}  // namespace kiln::gpu
