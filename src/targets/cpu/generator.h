#pragma once

#include "targets/common/program_builder.h"
#include "targets/cpu/code/jit.h"
#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

// Chooses each kernel's algorithm, and adds its code to `jit`.
class CpuGenerator final : public Generator {
 public:
  CpuGenerator(Context& context, Jit& jit) : context_(context), jit_(jit) {}

  void loops(ProgramBuilder& steps, std::string description, const Fusion& fusion,
             const Axes& order) override;
  void anchored(ProgramBuilder& steps, const Node& anchor, const Fusion& fusion) override;
  void sizes(ProgramBuilder& steps, const DimTensor& op, const View& result) override;
  void cumulate(ProgramBuilder& steps, const Cumulate& op, const View& x,
                const View& result) override;
  void scatter(ProgramBuilder& steps, const Scatter& op, const View& result, const View& updates,
               const std::vector<View>& indices) override;

  void add_kernel(ProgramBuilder& steps, std::string description,
                  const std::function<void(Kernel&)>& emit);

 private:
  Context& context_;
  Jit& jit_;
};

}  // namespace kiln::cpu
