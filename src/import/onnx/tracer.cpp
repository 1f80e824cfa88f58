#include "import/onnx/tracer.h"

#include <algorithm>

#include "import/onnx/registry.h"
#include "import/onnx/support.h"

namespace kiln::onnx {

Tracer::Tracer(proto::Opsets opsets)
    : model_{.opsets = std::move(opsets)},
      scope_(model_, no_custom_operators_, b_, {}, Freedom::RanksAndLengths) {}

void Tracer::define(const std::string& name, const Item& item) {
  scope_.define(*known_.insert(name).first, item);
}

void Tracer::add_input(const std::string& name, DType dtype, const Guards::DeclaredShape& shape) {
  if (shape) define(name, graph_.add_parameter({dtype, guards_.add_input(shape)}));
}

void Tracer::add_constant(const StoredTensor& constant) {
  define(constant.name, constant_item(b_, constant));
}

void Tracer::add_node(proto::Node node) {
  const auto is_known = [&](std::string_view name) { return known_.contains(name); };
  if (find_operator(node.domain, node.op_type, opset_of(node, model_.opsets)) == nullptr ||
      !std::ranges::all_of(names_read_by(node), is_known)) {
    return;
  }
  const proto::Node& kept = nodes_.emplace_back(std::move(node));
  // Compiling would try again with less freedom, or with other assumptions.
  const auto may_work = [&] { return !subgraphs(kept).empty() || guards_.may_explain_failure(); };
  try {
    scope_.import(kept);
  } catch (const NeedsRun&) {
    return;
  } catch (const NeedsFixedRank&) {
    return;
  } catch (const Error&) {
    if (may_work()) return;
    throw;
  }
  known_.insert(kept.outputs.begin(), kept.outputs.end());
}

std::optional<Type> Tracer::type_of(std::string_view name) {
  if (!known_.contains(name)) return std::nullopt;
  const Item item = scope_.item(name);
  return item.is_tensor() ? std::optional(item.tensor().type()) : std::nullopt;
}

}  // namespace kiln::onnx
