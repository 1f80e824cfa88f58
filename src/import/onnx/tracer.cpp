#include "import/onnx/tracer.h"

#include <algorithm>

#include "import/onnx/registry.h"
#include "import/onnx/support.h"
#include "ops/unknowable.h"

namespace kiln::onnx {

Tracer::Trace::Trace(const Tracer& tracer, Guards given)
    : guards(std::move(given)),
      scope(tracer.model_, tracer.no_custom_operators_, b, {}, Freedom::RanksAndLengths) {}

void Tracer::Trace::define(const std::string& name, const Item& item) {
  scope.define(*known.insert(name).first, item);
}

void Tracer::Trace::import(const proto::Node& node) {
  const auto is_known = [&](std::string_view name) { return known.contains(name); };
  if (!std::ranges::all_of(names_read_by(node), is_known)) return;
  try {
    scope.import(node);
  } catch (const NeedsRun&) {
    return;
  } catch (const NeedsFixedRank&) {
    return;
  } catch (const Error& error) {
    // Compiling would try again with less freedom, or with other assumptions.
    if (!subgraphs(node).empty() || is_about_unknowable(error.what())) return;
    if (guards.may_assume() && guards.may_explain_failure()) return;
    throw;
  }
  known.insert(node.outputs.begin(), node.outputs.end());
}

Tracer::Tracer(proto::Opsets opsets)
    : model_{.opsets = std::move(opsets)},
      usual_(*this, Guards()),
      strict_(*this, Guards::without_assumptions()) {}

void Tracer::add_input(const std::string& name, DType dtype, const Guards::DeclaredShape& shape) {
  for (Trace* trace : {&usual_, &strict_})
    trace->define(name, trace->graph.add_parameter({dtype, trace->guards.add_input(shape)}));
}

void Tracer::add_constant(const StoredTensor& constant) {
  for (Trace* trace : {&usual_, &strict_})
    trace->define(constant.name, constant_item(trace->b, constant));
}

void Tracer::add_node(proto::Node node) {
  if (find_operator(node.domain, node.op_type, opset_of(node, model_.opsets)) == nullptr) return;
  const proto::Node& kept = nodes_.emplace_back(std::move(node));
  strict_.import(kept);
  usual_.import(kept);
}

std::optional<Type> Tracer::type_of(std::string_view name) {
  if (!usual_.known.contains(name)) return std::nullopt;
  const Item item = usual_.scope.item(name);
  return item.is_tensor() ? std::optional(item.tensor().type()) : std::nullopt;
}

}  // namespace kiln::onnx
