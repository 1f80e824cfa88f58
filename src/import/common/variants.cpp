#include "import/common/variants.h"

#include "base/error.h"
#include "compose/left_open.h"
#include "compose/shapes.h"
#include "ir/node_budget.h"
#include "ops/check.h"
#include "ops/unknowable.h"

namespace kiln {
namespace {

// Whether a branch has kept an error that knowing more might take away.
bool keeps_unknowable(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    const auto* check = node.as<Check>();
    if (check != nullptr && is_about_unknowable(check->message)) return true;
    for (const auto& region : node.regions()) {
      if (keeps_unknowable(*region)) return true;
    }
  }
  return false;
}

// The next level that fixes something of what an attempt left open.
std::optional<Freedom> less_freedom(const LeftOpen& open, Freedom least) {
  if (open.has_rank()) return Freedom::Lengths;
  return open.has_length() && least == Freedom::None ? std::optional(least) : std::nullopt;
}

// The guards of earlier attempts stay, since a run that breaks them may fare better in those.
Flattened<Value> build_afresh(const Builder& b, Freedom freedom, const GraphBuilder& build) {
  for (Graph& graph = b.graph(); !graph.nodes().empty();) graph.erase(graph.nodes().back());
  NodeBudget::renew();
  Builder fresh = b;  // which remembers no node of the last attempt
  return build(fresh, freedom);
}

}  // namespace

Variant squeeze_all(Builder& b, Value x, Freedom freedom) {
  return freedom == Freedom::RanksAndLengths ? squeeze_all(b, x) : squeeze(b, x, unit_axes(b, x));
}

Flattened<Value> with_most_freedom(Builder& b, Freedom least, const GraphBuilder& build) {
  std::vector<std::string> errors;
  std::optional<Freedom> fallback;  // the first that served all runs but those of some branch
  for (std::optional freedom = Freedom::RanksAndLengths; freedom;) {
    LeftOpen open;  // NOLINT(misc-const-correctness): building changes it
    try {
      Flattened<Value> outputs = build_afresh(b, *freedom, build);
      const bool is_only_choice = !fallback && !less_freedom(open, least);
      if (is_only_choice || !keeps_unknowable(b.graph())) return outputs;
      if (!fallback) fallback = freedom;
    } catch (const NeedsFixedRank&) {  // NOLINT(bugprone-empty-catch): the next attempt fixes it
    } catch (const Error& error) {
      errors.emplace_back(error.what());
    }
    const std::optional<Freedom> next = less_freedom(open, least);
    freedom = next > freedom ? next : std::nullopt;
  }
  if (fallback) return build_afresh(b, *fallback, build);
  const auto fault = std::ranges::find_if_not(errors, is_about_unknowable);
  throw Error(fault != errors.end() ? *fault : errors.at(0));
}

void add_output(Builder& b, Flattened<Value>& outputs, const Variant& x) {
  auto [tensors, flags] = merge_cases(b, x);
  tensors.insert(tensors.end(), flags.begin(), flags.end());
  outputs.add(tensors, /*is_sequence=*/false);
  if (!flags.empty()) outputs.structures.back().packing = Packing::Cases;
}

}  // namespace kiln
