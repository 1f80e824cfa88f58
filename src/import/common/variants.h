#pragma once

#include <algorithm>
#include <functional>

#include "compose/conditional.h"
#include "import/common/source.h"

// What importers share for structure that depends on data.
namespace kiln {

// What an import leaves to each run. Each level specialises on, or assumes, more than the last.
enum class Freedom : uint8_t {
  RanksAndLengths,
  Lengths,  // of sequences
  None,
};

inline Merging merging(Freedom freedom) {
  return freedom == Freedom::RanksAndLengths ? Merging::ByRank : Merging::OneRank;
}

// A Squeeze without axes. With less freedom, a size that depends on data is required not to be 1.
Variant squeeze_all(Builder& b, Value x, Freedom freedom);

// Builds the whole graph with all freedom, and again with less, down to `least`, while that fails:
// a later node may need to know what was left open. Any error is that of the first attempt.
using GraphBuilder = std::function<Flattened<Value>(Builder&, Freedom)>;
Flattened<Value> with_most_freedom(Builder& b, Freedom least, const GraphBuilder& build);

// Adds an output whose rank may vary.
void add_output(Builder& b, Flattened<Value>& outputs, const Variant& x);

// The same item, which is a plain tensor if its cases differed only in their values.
template <class Item>
Item with_merged_cases(Builder& b, const Item& item) {
  return item.is_variant() ? Item(merge_cases(b, item.variant())) : item;
}

// Imports a node with `import(builder, inputs)`, once for each combination of its inputs' cases.
template <class Item, class Import>
std::vector<Item> import_cases(Builder& b, std::vector<Item> inputs, const Import& import) {
  const auto varies = [](const Item& item) { return item.is_variant(); };
  if (std::ranges::none_of(inputs, varies)) return import(b, std::move(inputs));

  Variants operands;
  for (const Item& input : inputs) operands.push_back(varies(input) ? input.variant() : Variant());
  const auto import_case = [&](Builder& inner, const Values& cases) {
    std::vector<Item> fixed = inputs;
    for (size_t i = 0; i < cases.size(); ++i) {
      if (cases[i]) fixed[i] = cases[i];
    }
    Variants results;
    for (const Item& result : import(inner, std::move(fixed))) {
      if (result && !result.is_tensor() && !varies(result)) throw NeedsFixedRank{};
      results.push_back(result ? result.variant() : Variant());
    }
    return results;
  };
  try {
    const Variants results = for_each_case(b, operands, import_case);
    return {results.begin(), results.end()};
  } catch (const NeedsFixedRank&) {
    // Only their values may vary, as does that of a loop's trip count.
    for (Item& input : inputs) {
      input = with_merged_cases(b, input);
      if (varies(input)) throw;
    }
    return import(b, std::move(inputs));
  }
}

}  // namespace kiln
