#include "compose/variant.h"

#include <algorithm>
#include <unordered_set>

#include "compose/conditional.h"
#include "compose/shapes.h"

namespace kiln {
namespace {

constexpr double kFewCombinations = 8;
constexpr double kMaxCombinations = 64;

// Operands that come from one variant have its flags, and so take their cases together.
double count_combinations(const Variants& operands) {
  std::unordered_set<Value> flags;
  double count = 1;
  for (const Variant& x : operands) {
    if (!x.is_plain() && flags.insert(x.flags[0]).second)
      count *= static_cast<double>(x.cases.size());
  }
  return count;
}

// What is left of the operands where `flag` is known.
Variants given(Variants operands, Value flag, bool is_true) {
  for (Variant& x : operands) {
    if (x.is_plain() || x.flags[0] != flag) continue;
    if (is_true || x.cases.size() == 2) {
      x = x.cases[is_true ? 0 : 1];
    } else {
      x = {{x.cases.begin() + 1, x.cases.end()}, {x.flags.begin() + 1, x.flags.end()}};
    }
  }
  return operands;
}

Variants branch_on_cases(Builder& b, const Variants& operands, const CaseBuilder& build,
                         Merging merging) {
  const auto open = std::ranges::find_if_not(operands, &Variant::is_plain);
  if (open == operands.end()) {
    Values values;
    for (const Variant& x : operands) values.push_back(x.cases[0]);
    return build(b, values);
  }
  const Value flag = open->flags[0];
  const auto branch = [&](Builder& inner, bool is_true) {
    return branch_on_cases(inner, given(operands, flag, is_true), build, merging);
  };
  return variant_conditional(b, flag, branch, merging);
}

}  // namespace

Variants for_each_case(Builder& b, Variants operands, const CaseBuilder& build) {
  if (count_combinations(operands) > kFewCombinations) {
    for (Variant& x : operands) x = merge_cases(b, x);
  }
  if (count_combinations(operands) > kMaxCombinations) throw NeedsFixedRank{};
  return branch_on_cases(b, operands, build, Merging::KeepsSizesApart);
}

Variant merge_cases(Builder& b, const Variant& x) {
  std::unordered_set<int> ranks;
  const auto has_new_rank = [&](Value one) { return ranks.insert(one.rank()).second; };
  if (x.is_plain() || std::ranges::all_of(x.cases, has_new_rank)) return x;
  const auto pass_on = [](Builder&, const Values& one) { return Variants{one[0]}; };
  return branch_on_cases(b, {x}, pass_on, Merging::ByRank)[0];
}

// From the last axis to the first, so that the next one has the same number in every case.
Variant squeeze_all(Builder& b, Value x) {
  const auto is_settled = [](const Dim& size) {
    return size.from_inputs() || equal(size, 1).proved().has_value();
  };
  Axes units = all_axes(x.rank());
  std::erase_if(units, [&](int axis) {
    return !is_settled(x.dim(axis)) || !b.decide(equal(x.dim(axis), 1), false);
  });
  x = squeeze(b, x, units);

  Variant result = x;
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (is_settled(x.dim(axis))) continue;
    const Value stays = b.from_dim((!equal(x.dim(axis), 1)).indicator(), DType::Bool);
    result = for_each_case(b, {result}, [&](Builder& where, const Values& one) {
      return variant_conditional(where, stays, [&](Builder& inner, bool is_true) {
        return Variants{is_true ? one[0] : squeeze(inner, one[0], {axis})};
      });
    })[0];
  }
  return result;
}

}  // namespace kiln
