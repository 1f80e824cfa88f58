#include "api/debug.h"

#include "api/boundary.h"
#include "driver/open.h"
#include "driver/saved_model.h"
#include "import/onnx/onnx.h"
#include "import/tf/tf.h"
#include "import/tflite/tflite.h"
#include "ir/print.h"
#include "passes/simplify.h"

namespace graphkiln::debug {
namespace {

namespace driver = kiln::driver;

std::unique_ptr<kiln::Graph> import_somehow(const kiln::Source& source, const driver::Ports& inputs,
                                            const MakeExample& make_example) {
  try {
    kiln::Guards guards;
    return driver::import_graph(source, inputs, driver::fixed_structures(inputs), guards).graph;
  } catch (const kiln::NeedsRun&) {
    const Values values = make_example(to_public(inputs));
    const kiln::Flattened<kiln::Tensor> example = in_order(inputs, values);
    driver::check_inputs(inputs, example);
    kiln::Guards guards(example.tensors);
    return driver::import_graph(source, inputs, example.structures, guards).graph;
  }
}

kiln::Passes passes_until(driver::Stage stage, const driver::Options& options) {
  if (stage == driver::Stage::Fuse) return driver::make_target(options)->passes();
  if (stage == driver::Stage::Simplify) return {{"simplify", kiln::simplify}};
  return {};
}

}  // namespace

std::string read(const std::string& path, const Options& options, driver::Stage stage,
                 Notation notation, const MakeExample& make_example) {
  return guarded(path, [&] {
    const driver::Options checked = to_internal(options);
    const kiln::BudgetScope memory(new_budget(options));
    const auto source = driver::open_file(path, checked.cut, checked.custom_operators);
    const driver::Ports inputs = driver::declared_inputs(*source, checked.input_shapes);
    const auto graph = import_somehow(*source, inputs, make_example);
    driver::run_passes(*graph, passes_until(stage, checked));
    return notation == Notation::Text ? kiln::to_text(*graph) : kiln::to_graphviz(*graph);
  });
}

bool is_saved_model(const std::string& path) {
  return guarded(path,
                 [&] { return driver::is_saved_model(driver::files_at(path)->model().view()); });
}

std::vector<Port> declared_inputs(const std::string& path, const Options& options) {
  return guarded(path, [&] {
    const driver::Options checked = to_internal(options);
    const kiln::BudgetScope memory(new_budget(options));
    const auto source = driver::open_file(path, checked.cut, checked.custom_operators);
    return to_public(driver::declared_inputs(*source, checked.input_shapes));
  });
}

driver::TuningSummary tune(const std::string& path, const Options& options, const Values& inputs) {
  return guarded(path, [&] {
    return driver::tune([&](const kiln::Tuning& tuning) {
      driver::Options checked = to_internal(options);
      checked.tuning = tuning;
      const Model model =
          detail::Access::wrap(path, driver::files_at(path), options, std::move(checked));
      return [&inputs, model] {
        kiln::Profile steps;
        profile(model, inputs, steps);
        return steps;
      };
    });
  });
}

void profile(const Model& model, const Values& inputs, kiln::Profile& profile) {
  detail::Access::unwrap(model).run(inputs, {}, {}, &profile);
}

std::optional<std::string> bisect(const Model& model, const Values& inputs,
                                  const driver::Agree& agree) {
  const auto& impl = detail::Access::unwrap(model);
  return guarded(impl.label, [&] {
    const kiln::BudgetScope memory(new_budget(impl.options));
    return driver::bisect(impl.model, in_order(impl.model.inputs(), inputs), agree);
  });
}

std::vector<kiln::onnx::OperatorInfo> onnx_operators() { return kiln::onnx::supported_operators(); }

std::vector<std::string> tensorflow_operators() { return kiln::tf::supported_operators(); }

std::vector<std::string> tflite_operators() { return kiln::tflite::supported_operators(); }

}  // namespace graphkiln::debug
