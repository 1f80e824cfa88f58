#include <new>

#include "api/boundary.h"
#include "api/graph_access.h"
#include "base/fork_guard.h"
#include "import/onnx/custom.h"
#include "import/onnx/decode.h"
#include "import/onnx/support.h"
#include "ir/deferred.h"
#include "ops/host_call.h"
#include "ops/string_tensor.h"

namespace graphkiln {
namespace {

namespace onnx = kiln::onnx;
namespace proto = kiln::onnx::proto;
using detail::Access;
using kiln::fail;

// A fault of the user's code is reported as one of the node.
template <class Call>
auto calling_user(Call call) {
  const kiln::ForkWindow window;
  try {
    return call();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail("{}", error.what());
  }
}

Tensor to_public(const kiln::StoredTensor& stored) {
  if (stored.strings) return Access::wrap_strings(stored.strings->spans, stored.strings->pool);
  return Access::wrap(kiln::read_all(stored.get()), /*is_read_only=*/true);
}

Attributes attributes_of(const proto::Node& node) {
  Attributes attributes;
  for (const auto& [name, value] : node.attributes) {
    const auto add = [&]<class T>(const T& x) {
      if constexpr (std::is_same_v<T, std::vector<float>>) {
        attributes.emplace(name, std::vector<double>(x.begin(), x.end()));
      } else if constexpr (std::is_same_v<T, kiln::StoredTensor>) {
        attributes.emplace(name, to_public(x));
      } else if constexpr (std::is_constructible_v<Attribute, T>) {
        attributes.emplace(name, x);
      }
    };
    std::visit(add, value);
  }
  return attributes;
}

proto::Function compose(const Composition& composition, const proto::Node& node,
                        const onnx::Items& inputs) {
  Graph graph = detail::GraphAccess::body();
  GraphValues arguments;
  for (const onnx::Item& input : inputs) {
    const std::string name = kiln::format("input {}", arguments.size());
    // The declaration only serves the checks of the builder, and those go without it.
    const std::optional<TensorType> type =
        input.is_tensor() ? std::optional(graphkiln::to_public(input.tensor().type()))
                          : std::nullopt;
    const GraphValue argument = type ? graph.input(name, type->dtype, type->shape)
                                     : graph.input(name, DType::F32, std::nullopt);
    arguments.push_back(input ? argument : GraphValue());
  }
  const Attributes attributes = attributes_of(node);
  calling_user([&] {
    int count = 0;
    for (const GraphValue& result : composition(graph, arguments, attributes))
      graph.output(kiln::format("output {}", count++), result);
  });
  proto::Model model = detail::GraphAccess::model(graph);
  return {std::move(model.opsets), std::move(model.graph)};
}

// Turns the sizes that a rule gives into the graph's.
class SizeNames {
 public:
  SizeNames(kiln::Builder& b, std::string node, const kiln::Values& inputs)
      : b_(b), node_(std::move(node)) {
    for (const kiln::Value input : inputs) {
      for (const kiln::Dim& dim : input.shape()) known_.emplace(to_string(dim), dim);
    }
  }

  kiln::Dim operator()(const Dim& dim) {
    const auto [number, name, may_be_empty] = to_size(dim);
    if (number && (*number < 0 || *number > kiln::kMaxSize))
      fail("its types give {} as a size", *number);
    if (number) return *number;
    if (const auto found = known_.find(name); found != known_.end()) return found->second;
    // With the node's name, so that a later rule cannot mean it by chance.
    new_symbols.push_back(b_.new_symbol(node_ + "." + (name.empty() ? "size" : name)));
    if (!name.empty()) known_.emplace(name, new_symbols.back());
    return new_symbols.back();
  }

  kiln::Shape new_symbols;

 private:
  kiln::Builder& b_;
  std::string node_;
  std::map<std::string, kiln::Dim> known_;
};

kiln::Tensors run_on_host(const HostFunction& function, const Attributes& attributes,
                          const kiln::Tensors& inputs) {
  std::vector<Tensor> arguments;
  for (const kiln::Tensor& x : inputs) arguments.push_back(Access::wrap(x, /*is_read_only=*/true));
  kiln::Tensors results;
  for (const Tensor& result : calling_user([&] { return function.run(arguments, attributes); })) {
    if (result.cuda_device() || result.dtype() == DType::String)
      fail("its function must give numbers in the host's memory");
    results.push_back(Access::unwrap(result));
  }
  return results;
}

kiln::Values call_host(const HostFunction& function, const proto::Node& node, kiln::Builder& b,
                       const kiln::Values& inputs) {
  const Attributes attributes = attributes_of(node);
  std::vector<TensorType> types;
  for (const kiln::Value input : inputs) types.push_back(graphkiln::to_public(input.type()));
  kiln::HostCall call{onnx::full_name(node),
                      std::make_shared<kiln::HostCall::Function>(
                          std::bind_front(run_on_host, function, attributes))};
  SizeNames size_of(b, node.name, inputs);
  for (const TensorType& type : calling_user([&] { return function.types(types, attributes); })) {
    kiln::Type& result = call.results.emplace_back(kiln::Type{to_internal(type.dtype)});
    for (const Dim& dim : type.shape) result.shape.push_back(size_of(dim));
  }
  if (call.results.size() < node.outputs.size())
    fail("it has {} outputs, but its types are for {}", node.outputs.size(), call.results.size());
  call.symbols = size_of.new_symbols;
  return b.add_multi(call, inputs);
}

onnx::CustomOperator importer_of(const CustomOp& op) {
  if (const auto* composition = std::get_if<Composition>(&op.definition)) {
    if (!*composition) fail("custom operator \"{}\" has no definition", op.name);
    return {.compose = std::bind_front(compose, *composition)};
  }
  const auto& function = std::get<HostFunction>(op.definition);
  if (!function.types || !function.run)
    fail("custom operator \"{}\" needs both its types and its function", op.name);
  return {.import = std::bind_front(call_host, function)};
}

}  // namespace

onnx::CustomOperators::key_type key_of(const CustomOp& op) {
  return {proto::canonical_domain(op.domain), op.name};
}

onnx::CustomOperators to_internal(const std::vector<CustomOp>& operators) {
  onnx::CustomOperators all;
  for (const CustomOp& op : operators) {
    const auto importer = std::make_shared<onnx::CustomOperator>(importer_of(op));
    if (!all.emplace(key_of(op), importer).second)
      fail("custom operator \"{}\" is given twice", op.name);
  }
  return all;
}

}  // namespace graphkiln
