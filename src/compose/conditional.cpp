#include "compose/conditional.h"

#include <algorithm>
#include <array>
#include <set>

#include "compose/left_open.h"
#include "compose/region.h"
#include "ops/check.h"
#include "ops/control.h"
#include "ops/fold_dims.h"

namespace kiln {
namespace {

// More sizes than this are merged into a value that only a run can tell.
constexpr size_t kMaxSizesApart = 4;

bool depends_on_input_sizes_alone(Value condition) {
  const auto* dims = condition.made_by<DimTensor>();
  return dims != nullptr ? dims->elements[0].from_inputs() : constant_of(condition) != nullptr;
}

// A branch, or a region that fails with the error that building it gave.
struct BuiltBranch {
  std::unique_ptr<Region> region;
  bool is_true;
  Variants values;
  std::optional<std::string> error;

  Arm arm() const { return {region->b, is_true, values}; }
};

BuiltBranch build_branch(Builder& b, const VariantBranch& build, bool is_true) {
  auto region = std::make_unique<Region>(b);
  try {
    Variants values = build(region->b, is_true);
    return {std::move(region), is_true, std::move(values)};
  } catch (const Error& error) {
    region = std::make_unique<Region>(b);
    region->b.add(Check{equal(0, 1), error.what()}, {});
    return {std::move(region), is_true, {}, error.what()};
  }
}

// Whether the arms have as many values, and `agree` holds for each pair that is not left out.
bool all_pairs(const Arm& first, const Arm& second, bool (*agree)(const Variant&, const Variant&)) {
  return std::ranges::equal(first.values, second.values, [&](const Variant& x, const Variant& y) {
    return !x.cases[0] || !y.cases[0] || agree(x, y);
  });
}

// The cases of one variant never differ in it.
bool have_same_dtype(const Variant& x, const Variant& y) {
  return x.cases[0].dtype() == y.cases[0].dtype();
}

bool have_same_ranks(const Variant& x, const Variant& y) {
  const auto ranks = [](const Variant& z) {
    std::set<int> all;
    for (const Value one : z.cases) all.insert(one.rank());
    return all;
  };
  return ranks(x) == ranks(y);
}

// Works out which results an If needs for the values of its arms, and adds it.
class Merger {
 public:
  Merger(Builder& b, Value condition, const Arm& first, const Arm& second, Merging merging)
      : b_(b), condition_(condition), arms_{&first, &second}, merging_(merging) {}

  Variants add_if(BuiltBranch& yes, BuiltBranch& no) {
    Variants merged;
    merged.reserve(arms_[0]->values.size());
    for (size_t i = 0; i < arms_[0]->values.size(); ++i)
      merged.push_back(merge(arms_[0]->values[i], arms_[1]->values[i]));
    const Values results = add_node(yes, no);
    auto result = results.begin();
    for (size_t i = 0; i < merged.size(); ++i) {
      if (is_left_out(arms_[0]->values[i], arms_[1]->values[i])) continue;
      for (Values* values : {&merged[i].cases, &merged[i].flags}) {
        for (Value& value : *values) value = value ? value : *result++;
      }
    }
    return merged;
  }

 private:
  // For one case of a result, its number among the cases of each arm that has it.
  using Slot = std::array<std::optional<size_t>, 2>;

  static bool is_left_out(const Variant& x, const Variant& y) { return !x.cases[0] || !y.cases[0]; }

  // Null stands for the If's next result.
  Variant merge(const Variant& x, const Variant& y) {
    if (is_left_out(x, y)) return {};
    const std::vector<Slot> slots = match(x, y);
    Variant merged({}, {});
    for (const auto& [i, j] : slots)
      merged.cases.push_back(merge(i ? x.cases[*i] : Value(), j ? y.cases[*j] : Value()));
    if (merged.is_plain()) return merged;
    for (const Slot& slot : slots) merged.flags.push_back(merge_flags(x, y, slot));
    return merged;
  }

  std::vector<Slot> match(const Variant& x, const Variant& y) const {
    const bool keeps_sizes =
        merging_ == Merging::KeepsSizesApart && x.cases.size() + y.cases.size() <= kMaxSizesApart;
    std::vector<Slot> slots;
    slots.reserve(x.cases.size());
    for (size_t i = 0; i < x.cases.size(); ++i) slots.push_back({i, std::nullopt});
    for (size_t j = 0; j < y.cases.size(); ++j) {
      const auto shared = std::ranges::find_if(slots, [&](const Slot& slot) {
        if (slot[1]) return false;
        const Value first = x.cases[slot[0].value()];
        return first.rank() == y.cases[j].rank() &&
               !(keeps_sizes && are_different_sizes(first, y.cases[j]));
      });
      (shared != slots.end() ? *shared : slots.emplace_back())[1] = j;
    }
    return slots;
  }

  // The elements of `x`, if they are sizes that have a meaning outside the arm.
  std::optional<DimTensor> outer_sizes(int side, Value x) const {
    std::optional<DimTensor> sizes = is_float(x.dtype()) ? std::nullopt : as_dims(x);
    const auto is_inner = [&](const Dim& size) { return arms_[side]->b.binds_part_of(size); };
    return sizes && std::ranges::none_of(sizes->elements, is_inner) ? sizes : std::nullopt;
  }

  bool are_different_sizes(Value x, Value y) const {
    if (is_float(x.dtype()) || !is_static(x.shape()) || !is_static(y.shape())) return false;
    const auto first = outer_sizes(0, x);
    const auto second = outer_sizes(1, y);
    return x.shape() != y.shape() || (first && second && first->elements != second->elements);
  }

  // Either may be null. What needs no branch to compute it stays outside the If.
  Value merge(Value x, Value y) {
    const int side = x ? 0 : 1;
    const Value given = x ? x : y;
    const bool is_single = !x || !y || x == y;
    if (is_single && !arms_[side]->holds(given)) return given;
    if (const auto sizes = outer_sizes(side, given)) {
      if (is_single || (outer_sizes(1, y) && !are_different_sizes(x, y))) return b_.add(*sizes, {});
    }
    return add_result(x ? x : placeholder(0, y), y ? y : placeholder(1, x));
  }

  // It is the condition itself where it can be, so that variants of one origin have one flag.
  Value merge_flags(const Variant& x, const Variant& y, const Slot& slot) {
    if (slot[0] && !slot[1] && x.is_plain()) return condition_;
    const auto flag = [&](int side, const Variant& z) {
      const std::optional<size_t> index = slot[side];
      return index && !z.is_plain() ? z.flags[*index]
                                    : arms_[side]->b.scalar(DType::Bool, index ? 1 : 0);
    };
    return merge(flag(0, x), flag(1, y));
  }

  // For a case that only the other arm has. It keeps plain sizes, so that the result has them too.
  Value placeholder(int side, Value like) const {
    Shape shape = like.shape();
    for (Dim& size : shape) {
      const bool is_plain = size.as_symbol() != nullptr && size.lower() >= 0 &&
                            !arms_[1 - side]->b.binds_part_of(size);
      if (!size.is_constant() && !is_plain) size = 0;
    }
    Builder& b = arms_[side]->b;
    return fill(b, b.scalar(like.dtype(), 0), shape);
  }

  // A size stays if both branches give it, and it has a meaning outside them.
  Value add_result(Value x, Value y) {
    Type type = x.type();
    for (int axis = 0; axis < type.rank(); ++axis) {
      Dim& size = type.shape[axis];
      if (size != y.dim(axis) || arms_[0]->b.binds_part_of(size))
        size = add_symbol(b_, op_.symbols, "branch_size");
    }
    op_.results.push_back(std::move(type));
    outputs_[0].push_back(x);
    outputs_[1].push_back(y);
    return {};
  }

  Values add_node(BuiltBranch& yes, BuiltBranch& no) {
    if (!yes.error) yes.region->set_outputs(outputs_[0]);
    if (!no.error) no.region->set_outputs(outputs_[1]);
    op_.first_captures = std::ssize(yes.region->b.captures());
    Values inputs = {condition_};
    Regions regions;
    yes.region->finish(regions, inputs);
    no.region->finish(regions, inputs);
    return b_.add_multi(op_, inputs, std::move(regions));
  }

  Builder& b_;
  Value condition_;
  std::array<const Arm*, 2> arms_;
  Merging merging_;
  If op_{};
  std::array<Values, 2> outputs_;
};

}  // namespace

Variants variant_conditional(Builder& b, Value condition, const VariantBranch& build,
                             Merging merging, const Reconcile& reconcile) {
  condition = as_condition(b, condition);
  const auto is_true = [&] { return b.known(condition).integers().front() != 0; };
  if (depends_on_input_sizes_alone(condition)) return build(b, is_true());

  BuiltBranch yes = build_branch(b, build, true);
  BuiltBranch no = build_branch(b, build, false);
  if (yes.error && no.error) throw Error(*yes.error);
  Arm first = (yes.error ? no : yes).arm();
  Arm second = (no.error ? yes : no).arm();
  const bool agree =
      (!reconcile || reconcile(first, second)) && all_pairs(first, second, have_same_dtype);
  const bool have_one_rank = all_pairs(first, second, have_same_ranks);
  if (!agree || (!have_one_rank && merging == Merging::OneRank))
    return build(b, with_context([] { return "the branches differ in rank or type"; }, is_true));
  if (!have_one_rank) {
    const Dim answer = only_element_of(b, condition);
    if (answer.from_inputs()) return build(b, b.known(answer) != 0);
    LeftOpen::note_rank();
  }
  return Merger(b, condition, first, second, merging).add_if(yes, no);
}

Values conditional(Builder& b, Value condition, const Branch& yes, const Branch& no) {
  const auto build = [&](Builder& inner, bool is_true) {
    const Values values = (is_true ? yes : no)(inner);
    return Variants(values.begin(), values.end());
  };
  Values results;
  for (const Variant& x : variant_conditional(b, condition, build, Merging::OneRank))
    results.push_back(x.cases[0]);
  return results;
}

}  // namespace kiln
