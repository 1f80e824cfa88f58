// TensorFlow passes everything through a loop as a variable: weights, counters, and lists that only
// gather results. Rehearsals of the body find out which is which.
#include <algorithm>

#include "base/error.h"
#include "compose/control.h"
#include "compose/expr.h"
#include "compose/shapes.h"
#include "import/tf/flow.h"
#include "ops/constant.h"

namespace kiln::tf {
namespace {

enum class Role : uint8_t {
  Fixed,      // the body gives it back as it is, and so sees the value from outside
  Carried,    // from each iteration to the next
  Counter,    // follows from the number of the iteration, in a loop with a count
  Collected,  // a list whose element i comes from iteration i, and that the loop does not read
  Extended,   // the same, for a list that grows to take them
};

struct Plan {
  Items start;
  std::vector<Role> roles;
  std::optional<Dim> count;  // if that is all that the test says

  Values carried(const Items& items) const {
    Values tensors;
    for (size_t i = 0; i < items.size(); ++i) {
      if (roles[i] != Role::Carried) continue;
      for (const Value tensor : tensors_of(items[i])) tensors.push_back(tensor);
    }
    return tensors;
  }

  Items variables(const Values& carried) const {
    Items items = start;
    auto next = carried.cbegin();
    for (size_t i = 0; i < items.size(); ++i) {
      if (roles[i] == Role::Carried) items[i] = refilled(items[i], next);
    }
    return items;
  }
};

bool is_pointwise(Value x, Fn fn) {
  const auto* op = x.made_by<Pointwise>();
  return op != nullptr && op->fn == fn;
}

// Whether one of the graph's last `count` nodes may be an assertion, or hold one.
bool ends_with_effect(const Graph& graph, size_t count) {
  const auto end = graph.nodes().end();
  return std::any_of(std::prev(end, static_cast<int64_t>(count)), end, [](const kiln::Node& node) {
    return node.op().has_effect() || !node.regions().empty();
  });
}

// The variables after one step, with each list in at least the layout that it had before.
Items advance(Builder& b, const LoopStep& step, const Items& now) {
  Items next = step(b, now);
  if (next.size() != now.size())
    fail("the loop has {} variables, but its body gives {}", now.size(), next.size());
  for (size_t i = 0; i < now.size(); ++i) {
    next[i] = with_merged_cases(b, next[i]);
    const auto* before = now[i].as<TensorList>();
    const auto* after = next[i].as<TensorList>();
    if (before != nullptr && after != nullptr) {
      next[i] = after->in_form(b, {before->layout(), before->element_shape()}).item();
    }
    const bool holds_none = tensors_of(next[i]).empty();
    if (now[i].is_tensor() != next[i].is_tensor() || (before == nullptr) != (after == nullptr) ||
        (holds_none && !same_object(now[i], next[i]))) {
      fail("loop variable {} changes from {} to {}", i, now[i].describe(), next[i].describe());
    }
  }
  return next;
}

// One trial of the body under a plan, and what it shows.
class Rehearsal {
 public:
  Rehearsal(const Plan& plan, Builder& body, const Values& carried, const LoopStep& step,
            const SizeFilter& varies)
      : plan_(plan),
        body_(body),
        carried_(carried),
        varies_(varies),
        now_(plan.variables(carried)),
        next_(advance(body, step, now_)) {}

  // A list that has outgrown its layout stays as it is, until a later plan has room for it.
  Values next_carried() const {
    Items items = next_;
    for (size_t i = 0; i < items.size(); ++i) {
      if (outgrows(i)) items[i] = now_[i];
    }
    return plan_.carried(items);
  }

  // Each of these revises `plan`, and tells whether it did.

  bool carry_changes(Plan& plan) const {
    for (size_t i = 0; i < now_.size(); ++i) {
      if (!outgrows(i) && tensors_of(now_[i]) != tensors_of(next_[i]))
        plan.roles[i] = Role::Carried;
    }
    return plan.roles != plan_.roles;
  }

  bool make_room(Builder& outer, Plan& plan) const {
    bool has_changed = false;
    for (size_t i = 0; i < now_.size(); ++i) {
      if (!outgrows(i)) continue;
      const TensorList::Form form = form_of(*next_[i].as<TensorList>(), varies_);
      plan.start[i] = plan.start[i].as<TensorList>()->in_form(outer, form).item();
      plan.roles[i] = Role::Carried;
      has_changed = true;
    }
    return has_changed;
  }

  void finish(const LoopTest& test, Plan& plan) const {
    const size_t before = body_.graph().nodes().size();
    const Value condition = test(body_, now_);
    // A loop with a count never runs its test.
    if (!ends_with_effect(body_.graph(), body_.graph().nodes().size() - before))
      plan.count = count_of(condition);
    if (!plan.count) test(body_, next_);  // which may read a list
    for (size_t i = 0; i < now_.size(); ++i) {
      if (now_[i].is_tensor()) {
        if (plan.count && counts_from(now_[i].tensor())) plan.roles[i] = Role::Counter;
      } else if (is_collected(i)) {
        plan.roles[i] = next_[i].as<TensorList>()->grows() ? Role::Extended : Role::Collected;
      }
    }
  }

 private:
  bool outgrows(size_t i) const { return tensors_of(next_[i]).size() > tensors_of(now_[i]).size(); }

  // The first value of `x`, if it is a variable that goes up by 1 from a constant.
  std::optional<int64_t> counts_from(Value x) const {
    if (x.rank() != 0 || (x.dtype() != DType::I32 && x.dtype() != DType::I64)) return std::nullopt;
    for (size_t i = 0; i < now_.size(); ++i) {
      if (plan_.roles[i] != Role::Carried || !now_[i].is_tensor() || now_[i].tensor() != x)
        continue;
      const Tensor* first = constant_of(plan_.start[i].tensor());
      if (first == nullptr || !is_pointwise(next_[i].tensor(), Fn::Add)) break;
      const Values& terms = next_[i].tensor().node()->inputs();
      if ((terms[0] == x && scalar_of(terms[1]) == 1) ||
          (terms[1] == x && scalar_of(terms[0]) == 1))
        return first->integers().front();
    }
    return std::nullopt;
  }

  std::optional<Dim> fixed_size(Value x) const {
    const bool is_outer =
        x.node() == nullptr && std::count(carried_.begin(), carried_.end(), x) == 0;
    if (!is_outer && constant_of(x) == nullptr && x.made_by<DimTensor>() == nullptr)
      return std::nullopt;
    const Dim size = body_.dims(x).front();
    return varies_(size) ? std::nullopt : std::optional(size);
  }

  // The number of iterations, for a condition of the form `i < n && j < m && ...`.
  std::optional<Dim> count_of(Value condition) const {
    std::optional<Dim> count;
    for (Values pending = {condition}; !pending.empty();) {
      const Value term = pending.back();
      pending.pop_back();
      if (term.rank() != 0 || term.node() == nullptr) return std::nullopt;
      const Values& operands = term.node()->inputs();
      if (is_pointwise(term, Fn::And)) {
        pending.insert(pending.end(), operands.begin(), operands.end());
        continue;
      }
      const auto first = is_pointwise(term, Fn::Less) ? counts_from(operands[0]) : std::nullopt;
      const auto limit = first ? fixed_size(operands[1]) : std::nullopt;
      if (!limit) return std::nullopt;
      count = count ? min(*count, *limit - *first) : *limit - *first;
    }
    return count;
  }

  bool is_collected(size_t i) const {
    const auto* list = next_[i].as<TensorList>();
    if (plan_.roles[i] != Role::Carried || list == nullptr || !list->last_write()) return false;
    const TensorList::Write& write = *list->last_write();
    const Value after = list->tensors()[0];
    const Values passed = next_carried();
    return tensors_of(now_[i]) == Values{write.before} && counts_from(write.index) == 0 &&
           write.before.use_count() == 1 && after.use_count() == 0 &&
           std::count(passed.begin(), passed.end(), write.before) == 0 &&
           std::count(passed.begin(), passed.end(), after) == 1;
  }

  const Plan& plan_;
  Builder& body_;
  const Values& carried_;
  const SizeFilter& varies_;
  Items now_;
  Items next_;
};

// Takes every variable to be fixed, until a rehearsal shows that it is not. Lists get their layout
// last, since an element's shape may be particular to the first iteration until then.
Plan make_plan(Builder& b, Items start, const LoopTest& test, const LoopStep& step) {
  const size_t count = start.size();
  Plan plan{std::move(start), std::vector(count, Role::Fixed)};
  for (bool is_revised = true; is_revised;) {
    Plan revised;
    rehearse_loop(b, plan.carried(plan.start),
                  [&](Builder& body, const Values& carried, const SizeFilter& varies) {
                    const Rehearsal rehearsal(plan, body, carried, step, varies);
                    revised = plan;
                    is_revised =
                        rehearsal.carry_changes(revised) || rehearsal.make_room(b, revised);
                    if (!is_revised) rehearsal.finish(test, revised);
                    return rehearsal.next_carried();
                  });
    plan = std::move(revised);
  }
  return plan;
}

// What a counter holds after this many iterations.
Value counted(Builder& b, Value first, Value iterations) {
  const Expr steps = Expr(b, iterations).cast(first.dtype());
  return scalar_of(first) == 0 ? steps : steps + first;
}

// A collected list for the body to write to. Only its shape matters, since nothing reads it.
Item stand_in(Builder& body, const TensorList& list, bool grows, Value iteration) {
  const Value held = list.tensors()[0];
  Shape shape = held.shape();
  if (grows) shape[0] = max(shape[0], only_element_of(body, iteration));
  return list.holding({body.broadcast(body.scalar(held.dtype(), 0), shape)}).item();
}

// `list` with the elements of `stack` in place of its first ones.
Item overwritten(Builder& b, const TensorList& list, bool grows, Value stack) {
  const Dim count = stack.dim(0);
  const Dim length = grows ? max(list.length(), count) : list.length();
  b.require(at_most(count, length), "the loop writes {} elements to a list of {}", {count, length});
  if (count == length) return list.holding({stack}).item();
  const Value before = list.tensors()[0];
  const Value rest = b.slice(before, 0, min(count, list.length()), length - count);
  Shape shape = before.shape();
  shape[0] = length;
  return list.holding({b.reshape(b.concat({stack, rest}, 0), shape)}).item();
}

bool is_stacked(Role role) { return role == Role::Collected || role == Role::Extended; }

Items variables_in(Builder& body, const Plan& plan, Value iteration, const Values& carried) {
  Items items = plan.variables(carried);
  for (size_t i = 0; i < items.size(); ++i) {
    const Role role = plan.roles[i];
    if (role == Role::Counter) items[i] = counted(body, items[i].tensor(), iteration);
    if (is_stacked(role))
      items[i] = stand_in(body, *items[i].as<TensorList>(), role == Role::Extended, iteration);
  }
  return items;
}

Items variables_after(Builder& b, const Plan& plan, const Values& results) {
  Items items = plan.variables(results);
  size_t stack = plan.carried(items).size();
  for (size_t i = 0; i < items.size(); ++i) {
    const Role role = plan.roles[i];
    if (role == Role::Counter)
      items[i] = counted(b, items[i].tensor(), b.from_dim(max(plan.count.value(), 0)));
    if (is_stacked(role))
      items[i] =
          overwritten(b, *items[i].as<TensorList>(), role == Role::Extended, results[stack++]);
  }
  return items;
}

}  // namespace

Items while_loop(Builder& b, Items start, const LoopTest& test, const LoopStep& step) {
  for (Item& item : start) item = with_merged_cases(b, item);
  const Value enters = test(b, start);
  if (scalar_of(enters) == 0) return start;
  const Plan plan = make_plan(b, std::move(start), test, step);

  const auto iterate = [&](Builder& body, Value iteration, const Values& carried) {
    const Items next = advance(body, step, variables_in(body, plan, iteration, carried));
    LoopState state{plan.count ? Value() : test(body, next), plan.carried(next)};
    for (size_t i = 0; i < next.size(); ++i) {
      if (is_stacked(plan.roles[i]))
        state.slices.push_back(next[i].as<TensorList>()->last_write().value().element);
    }
    return state;
  };
  const LoopState first{plan.count ? Value() : enters, plan.carried(plan.start)};
  return variables_after(b, plan, loop(b, plan.count, first, iterate));
}

}  // namespace kiln::tf
