#pragma once

#include <unordered_set>

#include "ir/deferred.h"
#include "runtime/weight_store.h"
#include "targets/common/program_builder.h"
#include "targets/cpu/kernel_library.h"

namespace kiln::cpu {

// Chooses each kernel's config and the layout of its weights, and has its code added to `jit`.
class CpuGenerator final : public Generator {
 public:
  CpuGenerator(const Options& options, const WeightStore& weights, Jit& jit)
      : options_(options), weights_(weights), library_(options, jit) {}

  void loops(ProgramBuilder& steps, std::string description, const Fusion& fusion,
             const Axes& order) override;
  void anchored(ProgramBuilder& steps, const Fusion& fusion) override;
  void sizes(ProgramBuilder& steps, const DimTensor& op, const View& result) override;
  void scan(ProgramBuilder& steps, const Scan& op, const View& x, const View& result) override;
  void scatter(ProgramBuilder& steps, const Scatter& op, const View& result, const View& updates,
               const std::vector<View>& indices) override;

  void update_cache(ProgramBuilder& steps, const std::vector<View>& inputs,
                    const View& result) override;
  void forest(ProgramBuilder& steps, const Forest& op, const std::vector<View>& inputs,
              const View& result) override;

  bool is_planar(const Fusion& fusion, bool is_returned) const override;

  const Options& options() const { return options_; }
  const KernelLibrary& library() const { return library_; }

  // What a profile and the tuning call a kernel.
  struct Names {
    std::string description;
    std::string layer;
  };

  // The kernel is skipped in runs where `is_taken` is 0.
  template <class Config>
  void add_kernel(ProgramBuilder& steps, Names names, const Config& config, const Fusion& fusion,
                  std::vector<View> operands = {}, const Dim& is_taken = 1) {
    Fields fields;
    config.fields(fields);
    const KernelKey key(Config::kName, std::move(fields),
                        {fusion, std::move(operands), tables_of(fusion)});
    add_call(steps, std::move(names), fusion, is_taken,
             library_.call(key, [&](Kernel& k) { return config.emitter(k); }));
  }

  // Whether this plan or another one of the model has such packed weights.
  bool has_weights(const View& packed) const;
  void note_weights(const View& packed);
  // The most cycles that a product with these constant weights takes, so far in this plan.
  double& costliest_use(const View& weights) {
    return costliest_uses_[identity(weights.buffer->contents)];
  }

 private:
  static std::vector<View> tables_of(const Fusion& fusion);
  static void add_call(ProgramBuilder& steps, Names names, const Fusion& fusion,
                       const Dim& is_taken, std::optional<KernelCall> call);

  const Options& options_;
  const WeightStore& weights_;
  KernelLibrary library_;
  std::unordered_set<std::string> packed_;
  std::unordered_map<std::string, double> costliest_uses_;
  Graph no_body_;
};

}  // namespace kiln::cpu
