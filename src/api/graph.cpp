#include <algorithm>

#include "api/boundary.h"
#include "api/graph_access.h"
#include "import/onnx/decode.h"
#include "import/onnx/element_type.h"
#include "import/onnx/encode.h"
#include "import/onnx/registry.h"
#include "import/onnx/signatures.h"
#include "import/onnx/support.h"
#include "import/onnx/tracer.h"
#include "ops/string_tensor.h"

namespace graphkiln {
namespace {

namespace onnx = kiln::onnx;
namespace proto = kiln::onnx::proto;
using kiln::fail;

constexpr std::string_view kLabel = "<graph>";
constexpr int kNewestMlOpset = 5;
constexpr size_t kMaxOutputs = 1 << 16;

proto::Opsets with_defaults(const std::map<std::string, int>& given) {
  proto::Opsets opsets = {{"", onnx::kNewestOpset}};
  for (const auto& [spelling, version] : given) {
    const std::string domain = proto::canonical_domain(spelling);
    if (version < 1 || (domain.empty() && version > onnx::kNewestOpset))
      fail("there is no opset {}; the newest is {}", version, onnx::kNewestOpset);
    opsets[domain] = version;
  }
  opsets.emplace("ai.onnx.ml", kNewestMlOpset);
  return opsets;
}

int64_t type_code(DType dtype) {
  return dtype == DType::String ? onnx::kStringType : onnx::type_code(to_internal(dtype));
}

proto::ValueInfo declaration(const std::string& name, DType dtype,
                             const std::optional<std::vector<Dim>>& shape) {
  proto::ValueInfo info{.name = name, .element_type = type_code(dtype)};
  if (!shape) return info;
  info.shape.emplace();
  for (const Dim& dim : *shape) {
    const auto [number, symbol, may_be_empty] = to_size(dim);
    if (number && (*number < 0 || *number > kiln::kMaxSize))
      fail("{} is no size for input \"{}\"; give a name for one that varies", *number, name);
    info.shape->push_back({number, symbol});
  }
  return info;
}

// What a graph and its subgraphs share. All their values have different names.
struct Family {
  explicit Family(const proto::Opsets& opsets) : model{.opsets = opsets}, tracer(opsets) {}

  void claim(const std::string& name) {
    if (name.empty()) fail("an input or an output needs a name");
    if (!names.insert(name).second) fail("the name \"{}\" is taken", name);
  }

  std::string new_name(std::string_view kind) {
    std::string name;
    do name = kiln::format("/{}_{}", kind, ++count);
    while (!names.insert(name).second);
    return name;
  }

  kiln::StoredTensor store(const Tensor& tensor, std::string name = {}) const {
    if (tensor.cuda_device()) fail("a constant must be in the host's memory");
    const kiln::Tensor& elements = detail::Access::unwrap(tensor);
    const auto& pool = detail::Access::pool(tensor);
    if (!pool) return {std::move(name), copies_tensors ? elements.clone() : elements};
    return {.name = std::move(name),
            .refusal = "it holds strings, where numbers are needed",
            .strings = std::make_shared<kiln::StringTensor>(kiln::StringTensor{elements, *pool})};
  }

  bool copies_tensors = false;
  proto::Model model;  // with the outermost graph, which has all the constants
  onnx::Tracer tracer;
  std::set<std::string> names;
  int64_t count = 0;
};

}  // namespace

struct [[gnu::visibility("hidden")]] GraphValue::Impl {
  std::weak_ptr<const void> owner;  // a Graph's Impl
  std::string name;
  std::optional<TensorType> type;
};

std::optional<TensorType> GraphValue::type() const { return impl_ ? impl_->type : std::nullopt; }

struct [[gnu::visibility("hidden")]] Graph::Impl : std::enable_shared_from_this<Impl> {
  Impl(std::shared_ptr<Family> family, std::shared_ptr<Impl> outer)
      : family(std::move(family)), outer(std::move(outer)) {}

  proto::Graph& graph() { return outer ? inner : family->model.graph; }

  GraphValue value(const std::string& name, std::optional<TensorType> type = {}) {
    if (const std::optional<kiln::Type> traced = family->tracer.type_of(name))
      type = to_public(*traced);
    return GraphValue(
        std::make_shared<GraphValue::Impl>(GraphValue::Impl{weak_from_this(), name, type}));
  }

  std::string name_of(const GraphValue& value) const {
    if (!value) return {};
    for (const Impl* each = this; each != nullptr; each = each->outer.get()) {
      if (value.impl_->owner.lock().get() == each) return value.impl_->name;
    }
    fail("it is given a value of another graph");
  }

  proto::Attribute to_proto(const Attribute& attribute) const {
    const auto convert = [&]<class T>(const T& x) -> proto::Attribute {
      if constexpr (std::is_same_v<T, double>) {
        return static_cast<float>(x);
      } else if constexpr (std::is_same_v<T, std::vector<double>>) {
        return std::vector<float>(x.begin(), x.end());
      } else if constexpr (std::is_same_v<T, Tensor>) {
        return family->store(x);
      } else if constexpr (std::is_same_v<T, DType>) {
        return type_code(x);
      } else if constexpr (std::is_same_v<T, Graph>) {
        if (x.impl_->outer.get() != this) fail("a graph must come from this one's subgraph()");
        return std::make_shared<const proto::Graph>(x.impl_->inner);
      } else {
        return x;
      }
    };
    return std::visit(convert, attribute);
  }

  proto::Node to_proto(const GraphNode& given, const std::string& name) const {
    proto::Node node{name, proto::canonical_domain(given.domain), given.type};
    if (given.outputs < 1 || given.outputs > kMaxOutputs)
      fail("it must have from 1 to {} outputs, not {}", kMaxOutputs, given.outputs);
    const int opset = onnx::opset_of(node, family->model.opsets);
    // In other domains it may be a custom operator.
    if (node.domain.empty() && !has_operator("", node.op_type, opset))
      fail("the operator is not supported at opset {}", opset);
    for (const GraphValue& input : given.inputs) node.inputs.push_back(name_of(input));
    for (const auto& [key, value] : given.attributes) node.attributes[key] = to_proto(value);
    onnx::conform_to_signature(node, opset);
    return node;
  }

  void append(proto::Node node) {
    if (!outer) family->tracer.add_node(node);  // A subgraph's nodes may never run.
    family->model.opsets.emplace(node.domain, 1);
    graph().nodes.push_back(std::move(node));
  }

  std::shared_ptr<Family> family;
  std::shared_ptr<Impl> outer;  // of a subgraph
  proto::Graph inner;           // likewise
};

Graph::Graph(const std::map<std::string, int>& opsets)
    : impl_(guarded(kLabel, [&] {
        return std::make_shared<Impl>(std::make_shared<Family>(with_defaults(opsets)), nullptr);
      })) {}

Graph Graph::subgraph() const { return Graph(std::make_shared<Impl>(impl_->family, impl_)); }

GraphValue Graph::input(const std::string& name, DType dtype,
                        std::optional<std::vector<Dim>> shape) {
  return guarded(kLabel, [&] {
    Family& family = *impl_->family;
    // A subgraph's inputs go by position, and their names need not differ from others.
    const std::string unique = impl_->outer ? family.new_name(name) : name;
    proto::ValueInfo info = declaration(unique, dtype, shape);
    if (!impl_->outer) family.claim(name);
    impl_->graph().inputs.push_back(std::move(info));
    if (!shape) return impl_->value(unique);
    if (!impl_->outer && dtype != DType::String) {
      std::vector<kiln::Guards::DeclaredSize> sizes;
      std::ranges::transform(*shape, std::back_inserter(sizes), to_size);
      family.tracer.add_input(name, to_internal(dtype), sizes);
    }
    return impl_->value(unique, TensorType{dtype, *shape});
  });
}

GraphValue Graph::constant(const Tensor& tensor) {
  return guarded(kLabel, [&] {
    Family& family = *impl_->family;
    const kiln::StoredTensor stored = family.store(tensor, family.new_name("constant"));
    family.tracer.add_constant(stored);
    family.model.graph.initializers.push_back(stored);
    return impl_->value(stored.name);
  });
}

GraphValue Graph::op(const std::string& type, const GraphValues& inputs) {
  return op(type, inputs, {});
}

GraphValue Graph::op(const std::string& type, const GraphValues& inputs,
                     const Attributes& attributes) {
  return add({type, inputs, attributes})[0];
}

GraphValues Graph::add(const GraphNode& node) {
  return guarded(kLabel, [&] {
    Family& family = *impl_->family;
    const std::string first = family.new_name(node.type);
    const std::string name = node.name.empty() ? first.substr(1) : node.name;
    proto::Node made =
        kiln::with_context([&] { return kiln::format("node \"{}\" ({})", name, node.type); },
                           [&] { return impl_->to_proto(node, name); });
    made.outputs = {first};
    while (made.outputs.size() < node.outputs) made.outputs.push_back(family.new_name(node.type));
    impl_->append(made);
    GraphValues results;
    for (const std::string& output : made.outputs) results.push_back(impl_->value(output));
    return results;
  });
}

void Graph::output(const std::string& name, const GraphValue& value) {
  guarded(kLabel, [&] {
    Family& family = *impl_->family;
    const std::string source = kiln::with_context(
        [&] { return kiln::format("output \"{}\"", name); }, [&] { return impl_->name_of(value); });
    if (source.empty()) fail("output \"{}\" has no value", name);
    const std::string unique = impl_->outer ? family.new_name(name) : name;
    // An input may be an output as it is.
    if (unique != source) {
      if (!impl_->outer) family.claim(name);
      impl_->append({.name = name, .op_type = "Identity", .inputs = {source}, .outputs = {unique}});
    }
    std::optional<TensorType> type = value.type();
    // A size's name may rest on what a compilation assumes, which a file must not promise.
    for (Dim& size : type ? std::span(type->shape) : std::span<Dim>()) {
      if (std::holds_alternative<std::string>(size)) size = "";
    }
    impl_->graph().outputs.push_back(type ? declaration(unique, type->dtype, type->shape)
                                          : proto::ValueInfo{unique});
  });
}

std::vector<std::byte> Graph::to_bytes() const {
  return guarded(kLabel, [&] {
    const std::string file = proto::encode_model(detail::GraphAccess::model(*this));
    const auto bytes = std::as_bytes(std::span(file));
    return std::vector(bytes.begin(), bytes.end());
  });
}

Graph detail::GraphAccess::body() {
  Graph graph;
  graph.impl_->family->copies_tensors = true;
  return graph;
}

proto::Model detail::GraphAccess::model(const Graph& graph) {
  if (graph.impl_->outer) fail("a subgraph is no model; give it to an operator of its graph");
  const proto::Model& built = graph.impl_->family->model;
  onnx::NameSet read;
  for (const proto::Node& node : built.graph.nodes) {
    for (const std::string_view name : onnx::names_read_by(node)) read.insert(name);
  }
  proto::Model model = built;
  // Such as the operands of a call that failed.
  std::erase_if(model.graph.initializers, [&](const auto& x) { return !read.contains(x.name); });
  return model;
}

Model compile(const Graph& graph, const Options& options) {
  return guarded(kLabel, [&] {
    kiln::driver::Options checked = to_internal(options);
    std::string weights;
    const std::string model = proto::encode_model(detail::GraphAccess::model(graph), &weights);
    kiln::ModelFiles::Contents files = {{"", kiln::Bytes::borrowing(model)}};
    if (!weights.empty()) files[proto::kWeightsFile] = kiln::Bytes::borrowing(weights);
    return detail::Access::wrap(std::string(kLabel), std::make_shared<kiln::ModelFiles>(files),
                                options, std::move(checked));
  });
}

bool has_operator(std::string_view domain, std::string_view type, int opset) {
  const std::string canonical = proto::canonical_domain(domain);
  return (!canonical.empty() || opset <= onnx::kNewestOpset) &&
         onnx::find_operator(canonical, type, opset) != nullptr;
}

TensorType to_public(const kiln::Type& type) {
  TensorType result{to_public(type.dtype)};
  for (const kiln::Dim& dim : type.shape)
    result.shape.push_back(dim.is_constant() ? Dim(dim.constant()) : Dim(to_string(dim)));
  return result;
}

}  // namespace graphkiln
