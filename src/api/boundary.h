#pragma once

#include <string_view>

#include "api/dtype.h"
#include "base/memory_budget.h"
#include "driver/model.h"
#include "graphkiln/graphkiln.h"
#include "runtime/float_mode.h"

// Where the public types meet the internal ones.
namespace graphkiln {

struct Tensor::Impl {
  kiln::Tensor tensor;
  bool is_read_only;
  std::optional<kiln::Tensor> pool;  // of strings, and then `tensor` has their spans
};

struct [[gnu::visibility("hidden")]] Model::Impl {
  Impl(std::string label, const std::shared_ptr<kiln::ModelFiles>& files, Options options,
       kiln::driver::Options checked, std::shared_ptr<kiln::MemoryBudget> budget);
  Values run(const Values& values, const Values& out, const RunOptions& limits,
             kiln::Profile* profile);

  // Runs `work` within the model's memory limit and these `limits`, and lets nothing but an Error
  // out.
  Values within(const RunOptions& limits, const std::function<Values()>& work);
  void reject_constants(const Values& values) const;

  std::string label;  // what its errors start with
  Options options;    // as they were given
  std::shared_ptr<kiln::MemoryBudget> budget;
  kiln::driver::Model model;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

std::shared_ptr<kiln::MemoryBudget> new_budget(const Options& options);  // and checks the limit

struct detail::Access {
  static const kiln::Tensor& unwrap(const Tensor& tensor) { return tensor.impl_->tensor; }
  static const auto& pool(const Tensor& tensor) { return tensor.impl_->pool; }
  static bool is_read_only(const Tensor& tensor) { return tensor.impl_->is_read_only; }
  static Model::Impl& unwrap(const Model& model) { return *model.impl_; }

  static Tensor wrap(kiln::Tensor tensor, bool is_read_only = false) {
    return Tensor(std::make_shared<Tensor::Impl>(Tensor::Impl{std::move(tensor), is_read_only}));
  }
  static Tensor wrap_strings(kiln::Tensor spans, kiln::Tensor pool) {
    Tensor strings = wrap(std::move(spans), /*is_read_only=*/true);
    strings.impl_->pool = std::move(pool);
    return strings;
  }
  static Model wrap(std::string label, const std::shared_ptr<kiln::ModelFiles>& files,
                    Options options, kiln::driver::Options checked) {
    const auto budget = new_budget(options);
    const kiln::BudgetScope scope(budget);
    return Model(std::make_shared<Model::Impl>(std::move(label), files, std::move(options),
                                               std::move(checked), budget));
  }
};

kiln::Guards::DeclaredSize to_size(const Dim& dim);
kiln::driver::Options to_internal(const Options& options);  // and checks them
std::vector<Port> to_public(const kiln::driver::Ports& ports);

// `values` in the order of `inputs`. Each must be there once, unless it is optional or `may_lack`
// says so of its position.
kiln::Flattened<kiln::Tensor> in_order(const kiln::driver::Ports& inputs, const Values& values,
                                       const std::function<bool(size_t)>& may_lack = {});
Values named(const std::vector<Port>& outputs, const kiln::Flattened<kiln::Tensor>& results);
std::optional<kiln::gpu::DeviceId> device_of(const Tensor& tensor);  // nothing for the host
// Where all of a run's arrays lie. A mix throws, and so does a stream for the host's.
kiln::driver::Location location_of(const Values& inputs, const Values& out = {},
                                   std::optional<void*> stream = std::nullopt);

// Throws the exception that is being handled as an Error that starts with `label`.
[[noreturn]] void rethrow_as_error(std::string_view label);

// Runs `work` in IEEE arithmetic, and lets nothing but an Error out.
template <class Work>
auto guarded(std::string_view label, Work work) {
  const kiln::FloatMode mode;
  try {
    return work();
  } catch (const std::exception&) {
    rethrow_as_error(label);
  }
}

}  // namespace graphkiln
