#include "import/onnx/flow.h"

#include <algorithm>

#include "base/error.h"
#include "compose/left_open.h"
#include "import/common/items.h"

namespace kiln::onnx {
namespace {

Variants flattened(const Items& items) { return flatten_items(items, &Item::values); }

bool are_listed_alike(const Sequence& first, const Sequence& second) {
  return first.is_listed() && second.is_listed() &&
         std::ranges::equal(first.tensors(), second.tensors(), {}, &Value::rank, &Value::rank);
}

// Gives the two sequences chunks of the same layouts. What they share from outside stays there, so
// a branch that appends copies only what it appends.
bool align(const Arm& one, Item& first, const Arm& other, Item& second) {
  const Sequence& all = first.sequence();
  size_t shared = all.shared_chunks(second.sequence());
  for (size_t i = 0; i < shared; ++i) {
    const Chunk& chunk = all.chunks()[i];
    if (one.holds(chunk.data) || (chunk.table && one.holds(chunk.table))) shared = i;
  }
  const Sequence front = all.chunks_between(0, shared);
  const Sequence rests[] = {all.chunks_from(shared), second.sequence().chunks_from(shared)};
  if (are_listed_alike(rests[0], rests[1])) return true;

  ElementType element;
  try {
    element = rests[1].element_type(rests[0].element_type()).value();
  } catch (const Error&) {
    return false;
  }
  element = seen_outside(element, [&](const Dim& size) {
    return one.b.binds_part_of(size) || other.b.binds_part_of(size);
  });
  first = front + Sequence({rests[0].pack(one.b, element)});
  second = front + Sequence({rests[1].pack(other.b, element)});
  return true;
}

bool are_alike(const Item& first, const Item& second) {
  return first.kind() == second.kind() && first.values().size() == second.values().size();
}

// How a loop passes a sequence from one iteration to the next.
struct Passage {
  enum class Role : uint8_t {
    Fixed,     // the body gives it back as it is, and so sees the one from outside
    Appended,  // the body sees that one and a chunk that grows, and gives what it appends
    Carried,   // in one chunk, which each iteration makes anew
  };

  Role role = Role::Fixed;
  std::optional<ElementType> element;  // of that chunk

  friend bool operator==(const Passage&, const Passage&) = default;
};

using Role = Passage::Role;

// Takes each sequence to be fixed, and starts again whenever the body shows that one needs more.
class ItemLoop {
 public:
  ItemLoop(const ItemState& start, const ItemBody& body)
      : start_(start), body_(body), passages_(start.carried.size()) {}

  Items add_to(Builder& b, const std::optional<Dim>& count) {
    while (true) {
      try {
        return build(b, count);
      } catch (const Revised&) {
        continue;
      }
    }
  }

 private:
  struct Revised : std::exception {};

  Items build(Builder& b, const std::optional<Dim>& count) {
    const LoopState first = lowered(b, start_, start_.carried);
    const auto iterate = [&](Builder& inner, Value iteration, const Values& carried) {
      const Items now = variables(carried, first.growing);
      const ItemState next = body_(inner, iteration, now);
      revise(now, next.carried, varying_sizes(inner, first.carried, carried));
      return lowered(inner, next, now);
    };
    const Values results = loop(b, count, first, iterate);
    const auto stacks = results.begin() + std::ssize(first.carried);
    Items items = variables({results.begin(), stacks}, first.growing);
    items.insert(items.end(), stacks, results.end());
    return items;
  }

  // The tensors that a loop takes for `state`, which has come from the variables `before`.
  LoopState lowered(Builder& b, const ItemState& state, const Items& before) const {
    Values carried;
    Values appended;
    for (size_t i = 0; i < passages_.size(); ++i) {
      const auto& [role, element] = passages_[i];
      const Item& item = state.carried[i];
      if (!before[i].is_sequence()) {
        carried.push_back(item.tensor());
      } else if (role == Role::Carried) {
        const Chunk all = item.sequence().pack(b, element.value());
        std::ranges::copy(all.tensors(), std::back_inserter(carried));
      } else if (role == Role::Appended) {
        const std::vector<Chunk>& old = before[i].sequence().chunks();
        const Dim start = old.empty() ? 0 : element_count(old.back().data.shape());
        const Chunk more = item.sequence().chunks_from(old.size()).pack(b, element.value(), start);
        std::ranges::copy(more.tensors(), std::back_inserter(appended));
      }
    }
    carried.insert(carried.end(), appended.begin(), appended.end());
    return {state.condition, carried, state.slices, appended.size()};
  }

  Items variables(const Values& tensors, size_t growing) const {
    Items items = start_.carried;
    auto carried = tensors.begin();
    auto appended = tensors.end() - static_cast<ptrdiff_t>(growing);
    for (size_t i = 0; i < items.size(); ++i) {
      const auto& [role, element] = passages_[i];
      if (!items[i].is_sequence()) {
        items[i] = *carried++;
      } else if (role == Role::Carried) {
        items[i] = next_chunk(element.value(), carried);
      } else if (role == Role::Appended) {
        items[i] = items[i].sequence() + next_chunk(element.value(), appended);
      }
    }
    return items;
  }

  static Sequence next_chunk(const ElementType& element, Values::const_iterator& tensors) {
    const auto begin = std::exchange(tensors, tensors + (is_ragged(element) ? 2 : 1));
    return Sequence({Chunk::packed(element, {begin, tensors})});
  }

  void revise(const Items& now, const Items& next, const SizeFilter& varies) {
    const std::vector<Passage> old = passages_;
    for (size_t i = 0; i < passages_.size(); ++i) {
      if (!now[i].is_sequence() || now[i].sequence() == next[i].sequence()) continue;
      auto& [role, element] = passages_[i];
      const Sequence& before = now[i].sequence();
      const Sequence& after = next[i].sequence();
      const size_t kept = before.shared_chunks(after);
      role =
          role != Role::Carried && kept == before.chunks().size() ? Role::Appended : Role::Carried;
      if (role == Role::Carried) element = before.element_type(element);
      element = seen_outside(after.chunks_from(kept).element_type(element).value(), varies);
    }
    if (passages_ != old) throw Revised();
  }

  const ItemState& start_;
  const ItemBody& body_;
  std::vector<Passage> passages_;  // one for each variable, though only sequences use theirs
};

}  // namespace

bool leaves_length_open(Freedom freedom) {
  if (freedom != Freedom::None) LeftOpen::note_length();
  return freedom != Freedom::None;
}

Items branch_on(Builder& b, Value condition, Freedom freedom, const ItemBranch& build) {
  Items built[2];
  Items pattern;  // of the results
  const auto branch = [&](Builder& inner, bool is_true) {
    return flattened(pattern = built[is_true] = build(inner, is_true));
  };
  const auto reconcile = [&](Arm& one, Arm& other) {
    Items first = built[one.is_true];
    Items second = built[other.is_true];
    for (size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
      if (!first[i].is_sequence() || !second[i].is_sequence()) continue;
      if (are_listed_alike(first[i].sequence(), second[i].sequence())) continue;
      if (!leaves_length_open(freedom) || !align(one, first[i], other, second[i])) return false;
    }
    one.values = flattened(pattern = first);
    other.values = flattened(second);
    return are_items_alike(first, second, are_alike);
  };
  const Variants results = variant_conditional(b, condition, branch, merging(freedom), reconcile);
  return unflatten_items(std::move(pattern), results, &Item::values, &Item::with_values);
}

Items repeat(Builder& b, const std::optional<Dim>& count, const ItemState& start,
             const ItemBody& body) {
  return ItemLoop(start, body).add_to(b, count);
}

}  // namespace kiln::onnx
