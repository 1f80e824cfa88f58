#include "api/boundary.h"
#include "driver/open.h"

namespace graphkiln {
namespace {

template <class Open>
Model compile_source(const std::string& label, const Options& options, Open open) {
  return guarded(label, [&] {
    kiln::driver::Options checked = to_internal(options);
    std::unique_ptr<kiln::Source> source = open(checked.cut);
    return detail::Access::wrap(label, std::move(source), std::move(checked));
  });
}

}  // namespace

Model::Impl::Impl(std::string label, std::unique_ptr<kiln::Source> source,
                  kiln::driver::Options options)
    : label(std::move(label)),
      model(std::move(source), std::move(options)),
      inputs(to_public(model.inputs())),
      outputs(to_public(model.outputs())) {}

Values Model::Impl::run(const Values& values, kiln::Profile* profile) {
  return guarded(label, [&] {
    Values results;
    for (kiln::Tensor& tensor : model.run(in_order(model.inputs(), values), profile)) {
      results.add(outputs[results.size()].name, detail::Access::wrap(std::move(tensor)));
    }
    return results;
  });
}

Model::Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const std::vector<Port>& Model::inputs() const { return impl_->inputs; }
const std::vector<Port>& Model::outputs() const { return impl_->outputs; }
Values Model::run(const Values& inputs) const { return impl_->run(inputs, nullptr); }
int64_t Model::compile_count() const { return impl_->model.compile_count(); }

Model compile(const std::string& path, const Options& options) {
  return compile_source(path, options,
                        [&](const kiln::Cut& cut) { return kiln::driver::open_file(path, cut); });
}

Model compile(std::span<const std::byte> bytes, const Options& options) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return compile_source("<bytes>", options,
                        [&](const kiln::Cut& cut) { return kiln::driver::open_bytes(text, cut); });
}

std::string_view version() { return GRAPHKILN_VERSION; }

}  // namespace graphkiln
