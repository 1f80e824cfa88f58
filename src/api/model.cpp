#include "api/boundary.h"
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

void reject_constants(const kiln::driver::Model& model, const Values& values) {
  for (const NamedValue& value : values) {
    if (!model.is_constant_input(value.name)) continue;
    kiln::fail(
        R"(input "{}" has a value in the model, and was compiled as a constant; to feed it, )"
        R"(list it with the other inputs in the option "inputs")",
        value.name);
  }
}

}  // namespace

Model::Impl::Impl(std::string label, const std::shared_ptr<kiln::ModelFiles>& files,
                  Options options, kiln::driver::Options checked)
    : label(std::move(label)),
      options(std::move(options)),
      model(files, std::move(checked)),
      inputs(to_public(model.inputs())),
      outputs(to_public(model.outputs())) {}

Values Model::Impl::run(const Values& values, kiln::Profile* profile) {
  return guarded(label, [&] {
    reject_constants(model, values);
    return named(outputs, model.run(in_order(model.inputs(), values), profile));
  });
}

Model::Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const std::vector<Port>& Model::inputs() const { return impl_->inputs; }
const std::vector<Port>& Model::outputs() const { return impl_->outputs; }
Values Model::run(const Values& inputs) const { return impl_->run(inputs, nullptr); }
int64_t Model::compile_count() const { return impl_->model.compile_count(); }

Model compile(const std::string& path, const Options& options) {
  return compile_source(path, options, [&] { return kiln::driver::files_at(path); });
}

Model compile(std::span<const std::byte> bytes, const Options& options) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return compile_source("<bytes>", options, [&] {
    return std::make_shared<kiln::ModelFiles>(kiln::ModelFiles::Contents{{"", {text}}});
  });
}

std::string_view version() { return GRAPHKILN_VERSION; }

}  // namespace graphkiln
