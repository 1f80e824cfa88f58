#include "import/common/variants.h"

#include "base/error.h"
#include "compose/shapes.h"

namespace kiln {

Variant squeeze_all(Builder& b, Value x, Freedom freedom) {
  return freedom == Freedom::RanksAndLengths ? squeeze_all(b, x) : squeeze(b, x, unit_axes(b, x));
}

Flattened<Value> with_most_freedom(Builder& b, Freedom least, const GraphBuilder& build) {
  std::optional<std::string> first_error;
  for (const Freedom freedom : {Freedom::RanksAndLengths, Freedom::Lengths, Freedom::None}) {
    if (freedom > least) break;
    try {
      Builder fresh = b;  // which remembers no node of the last attempt
      return build(fresh, freedom);
    } catch (const NeedsFixedRank&) {  // NOLINT(bugprone-empty-catch): the next attempt fixes it
    } catch (const Error& error) {
      if (!first_error) first_error = error.what();
    }
    for (Graph& graph = b.graph(); !graph.nodes().empty();) graph.erase(graph.nodes().back());
  }
  throw Error(first_error.value());
}

void add_output(Builder& b, Flattened<Value>& outputs, const Variant& x) {
  auto [tensors, flags] = merge_cases(b, x);
  tensors.insert(tensors.end(), flags.begin(), flags.end());
  outputs.add(tensors, /*is_sequence=*/false);
  if (!flags.empty()) outputs.structures.back().packing = Packing::Cases;
}

}  // namespace kiln
