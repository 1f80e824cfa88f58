#include <algorithm>

#include "api/boundary.h"
#include "base/stop.h"
#include "driver/destinations.h"
#include "driver/open.h"

namespace graphkiln {
namespace {

template <class Open>
Model compile_source(const std::string& label, const Options& options, Open open) {
  return guarded(label, [&] {
    kiln::driver::Options checked = to_internal(options);
    return detail::Access::wrap(label, open(), options, std::move(checked));
  });
}

kiln::Tensors destinations(const kiln::driver::Ports& outputs, const Values& out) {
  kiln::Tensors tensors(out.size() == 0 ? 0 : outputs.size());
  for (const auto& [name, value] : out) {
    kiln::Tensor& destination = tensors[kiln::driver::find_output(outputs, name)];
    if (kiln::driver::is_given(destination)) kiln::fail("output \"{}\" has two buffers", name);
    if (!value.is_tensor()) kiln::fail("the buffer for output \"{}\" must be a tensor", name);
    if (value.tensor().dtype() == DType::String)
      kiln::fail("the buffer for output \"{}\" cannot hold strings", name);
    if (detail::Access::is_read_only(value.tensor())) {
      kiln::fail("the buffer for output \"{}\" is read-only; use Tensor::mutable_{}view", name,
                 value.tensor().cuda_device() ? "cuda_" : "");
    }
    destination = detail::Access::unwrap(value.tensor());
  }
  return tensors;
}

}  // namespace

Model::Impl::Impl(std::string label, const std::shared_ptr<kiln::ModelFiles>& files,
                  Options options, kiln::driver::Options checked,
                  std::shared_ptr<kiln::MemoryBudget> budget)
    : label(std::move(label)),
      options(std::move(options)),
      budget(std::move(budget)),
      model(files, std::move(checked)),
      inputs(to_public(model.inputs())),
      outputs(to_public(model.outputs())) {}

void Model::Impl::reject_constants(const Values& values) const {
  for (const NamedValue& value : values) {
    if (!model.is_constant_input(value.name)) continue;
    kiln::fail(
        R"(input "{}" has a value in the model, and was compiled as a constant; to feed it, )"
        R"(list it with the other inputs in the option "inputs")",
        value.name);
  }
}

Values Model::Impl::within(const RunOptions& limits, const std::function<Values()>& work) {
  return guarded(label, [&] {
    if (limits.timeout && !(*limits.timeout > 0)) {
      kiln::fail("timeout must be a number of seconds above 0, not {}", *limits.timeout);
    }
    const kiln::StopScope stop(limits.timeout, limits.should_stop);
    const kiln::BudgetScope memory(budget);
    const kiln::Reclaimer reclaimer([this] { return model.release_idle_memory(); });
    return work();
  });
}

Values Model::Impl::run(const Values& values, const Values& out, const RunOptions& limits,
                        kiln::Profile* profile) {
  return within(limits, [&] {
    reject_constants(values);
    const kiln::driver::Location location = location_of(values, out, limits.stream);
    return named(outputs, model.run(in_order(model.inputs(), values),
                                    destinations(model.outputs(), out), profile, location));
  });
}

Model::Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const std::vector<Port>& Model::inputs() const { return impl_->inputs; }
const std::vector<Port>& Model::outputs() const { return impl_->outputs; }
Values Model::run(const Values& inputs) const { return run(inputs, {}); }
Values Model::run(const Values& inputs, const Values& out, const RunOptions& options) const {
  return impl_->run(inputs, out, options, nullptr);
}
void Model::synchronize() const {
  guarded(impl_->label, [&] {
    if (kiln::gpu::Streams* streams = impl_->model.streams()) streams->synchronize();
  });
}
int64_t Model::compile_count() const { return impl_->model.compile_count(); }
std::string_view Model::precision() const { return kiln::name(impl_->model.precision()); }

Model compile(const std::string& path, const Options& options) {
  return compile_source(path, options, [&] { return kiln::driver::files_at(path); });
}

Model compile(std::span<const std::byte> bytes, const Options& options) {
  return compile_source("<bytes>", options, [&] { return kiln::driver::files_in(bytes); });
}

std::string_view version() { return GRAPHKILN_VERSION; }

}  // namespace graphkiln
