#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/error.h"
#include "ops/builder.h"
#include "ops/verify.h"
#include "support/tensors.h"
#include "targets/ref/ref.h"

namespace kiln::testing {

// A size of an input: a number, or the name of a symbol.
struct InputSize : Guards::DeclaredSize {
  InputSize(int size) : DeclaredSize{size, {}} {}          // NOLINT(google-explicit-constructor)
  InputSize(int64_t size) : DeclaredSize{size, {}} {}      // NOLINT(google-explicit-constructor)
  InputSize(const char* name) : DeclaredSize{{}, name} {}  // NOLINT(google-explicit-constructor)
};

using SymbolValues = std::map<std::string, int64_t>;

// A graph under test, with the means to build, feed and run it. One recipe always gives the same
// graph, so a test builds it twice: to change or compile, and as the oracle.
//
//   Model model([](Model& m) { return Values{m.pointwise(Fn::Exp, {m.input({"n", 3})})}; });
//   const Tensors expected = model.run_ref(model.random_inputs({{"n", 5}}));
class Model;
using Recipe = std::function<Values(Model&)>;

// A base class, so that these exist before the Builder does.
struct ModelParts {
  std::unique_ptr<Graph> owned_graph = std::make_unique<Graph>();
  Guards guards;
};

class Model : private ModelParts, public Builder {
 public:
  explicit Model(const Recipe& recipe) : Builder(*owned_graph, guards) {
    graph().set_outputs(recipe(*this));
    verify(graph());
  }

  Value input(const std::vector<InputSize>& sizes, DType dtype = DType::F32) {
    declared_.emplace_back(dtype, sizes);
    const Shape shape =
        guards.add_input(std::vector<Guards::DeclaredSize>(sizes.begin(), sizes.end()));
    return graph().add_parameter({dtype, shape});
  }

  // A random constant, different each time.
  Value weights(const Sizes& sizes, DType dtype = DType::F32) {
    return constant(random_tensor(dtype, sizes, ++weight_count_));
  }

  Tensors random_inputs(const SymbolValues& symbols = {}, uint32_t seed = 1000) const {
    Tensors inputs;
    for (const auto& [dtype, declared] : declared_) {
      Sizes sizes;
      for (const InputSize& size : declared) {
        sizes.push_back(size.number ? *size.number : symbols.at(size.name));
      }
      inputs.push_back(random_tensor(dtype, sizes, seed++));
    }
    return inputs;
  }

  Bindings bindings(const Tensors& inputs) const {
    const std::optional<Bindings> found = guards.match(inputs);
    if (!found) fail("the inputs do not fit what the model assumes");
    return *found;
  }

  // `plan` was made from this model's graph.
  Tensors run(const Plan& plan, const Tensors& inputs, Profile* profile = nullptr) const {
    Bindings symbols = bindings(inputs);
    return plan.run(inputs, symbols, {profile});
  }

  Tensors run_ref(const Tensors& inputs) const {
    return run(*ref::compile({std::shared_ptr<void>(), &graph()}), inputs);
  }

  // For a target that consumes the graph. Only random_inputs() and run() work afterwards.
  std::unique_ptr<Graph> take_graph() { return std::move(owned_graph); }

 private:
  std::vector<std::pair<DType, std::vector<InputSize>>> declared_;
  uint32_t weight_count_ = 0;
};

inline Value filled(Model& m, const Sizes& sizes, double value, DType dtype = DType::F32) {
  const std::vector<double> values(element_count(sizes), value);
  return m.constant(Tensor::from_doubles(dtype, sizes, values));
}

// A square window with the same padding on every side.
inline Window square_window(int64_t size, int64_t stride = 1, int64_t padding = 0, int rank = 2) {
  return {Sizes(rank, size), Sizes(rank, stride), Sizes(rank, 1), Shape(rank, padding),
          Shape(rank, padding)};
}

// The names of the graph's operations in order, without its constants: "conv add max".
inline std::string outline(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const Node& node : graph.nodes()) {
    if (node.op().name() == "constant") continue;
    const auto* pointwise = node.as<Pointwise>();
    names.push_back(pointwise != nullptr ? name(pointwise->fn) : node.op().name());
  }
  return join(names, [](std::string_view item) { return item; }, " ");
}

}  // namespace kiln::testing
