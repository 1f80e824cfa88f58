#pragma once

#include <algorithm>

#include "base/error.h"
#include "ops/builder.h"
#include "ops/verify.h"
#include "targets/ref/ref.h"

namespace kiln {

// A graph under construction, as an importer has it.
struct Draft {
  Draft() = default;
  explicit Draft(const Tensors& example) : guards(example) {}

  // A size that starts with a digit is a number, and any other is a name.
  Value input(const std::vector<std::string>& sizes, DType dtype = DType::I64) {
    std::vector<Guards::DeclaredSize> declared;
    for (const std::string& size : sizes) {
      const bool is_number = size[0] >= '0' && size[0] <= '9';
      declared.push_back(
          {is_number ? std::optional<int64_t>(std::stoll(size)) : std::nullopt, size});
    }
    return graph->add_parameter({dtype, guards.add_input(declared)});
  }

  Value integers(const Sizes& values) { return b.constant(vector(values)); }

  Tensor run(Value output, const Tensors& inputs) {
    graph->set_outputs({output});
    verify(*graph);
    Bindings bindings = guards.match(inputs).value();
    return ref::compile(graph)->run(inputs, bindings, {})[0];
  }

  template <class T>
  int64_t count() const {
    return std::count_if(graph->nodes().begin(), graph->nodes().end(),
                         [](const Node& node) { return node.as<T>() != nullptr; });
  }

  static Tensor vector(const Sizes& values) {
    return Tensor::from_integers(DType::I64, {std::ssize(values)}, values);
  }
  static Tensor zeros(const Sizes& sizes) {
    return Tensor::from_integers(DType::I64, sizes, Sizes(element_count(sizes)));
  }

  template <class Work>
  static std::string error_of(Work work) {
    try {
      work();
    } catch (const Error& error) {
      return error.what();
    }
    return "no error";
  }

  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  Guards guards;
  Builder b{*graph, guards};
};

}  // namespace kiln
