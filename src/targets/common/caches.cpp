#include "targets/common/caches.h"

#include <algorithm>

#include "base/format.h"
#include "ops/indexing.h"
#include "ops/movement.h"
#include "ops/node_dims.h"
#include "ops/update_cache.h"

namespace kiln {
namespace {

int first_unused_symbol(const Graph& graph) {
  int first = 0;
  const auto note = [&](const Shape& dims) {
    for (const Dim& dim : dims) {
      for (const Symbol* symbol : dim.symbols()) first = std::max(first, symbol->id + 1);
    }
  };
  for (const Value parameter : graph.parameters()) note(parameter.shape());
  for (const Node& node : graph.nodes()) {
    note(symbolic_dims(node));
    note(node.op().binds());
    for (const auto& region : node.regions()) first = std::max(first, first_unused_symbol(*region));
  }
  return first;
}

// Whether `result` is an update of an input that nothing else reads, and is an output just once.
bool updates_input(Value result) {
  const Node* node = result.node();
  if (node == nullptr || !(node->as<Concat>() || node->as<UpdateCache>() || node->as<Scatter>()))
    return false;
  return node->input(0).node() == nullptr && node->input(0).use_count() == 1 &&
         result.use_count() == result.users().size() + 1;
}

View with_capacity(Buffer::Kind kind, const Type& type, int axis, const Dim& capacity) {
  Type whole = type;
  whole.shape[axis] = capacity;
  return sliced(new_view(kind, whole, all_axes(type.rank())), axis, 0, type.shape[axis]);
}

}  // namespace

Caches::Caches(const Graph& graph) {
  if (std::ranges::none_of(graph.outputs(), updates_input)) return;
  next_symbol_ = first_unused_symbol(graph);
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const Value result = graph.outputs()[index];
    if (!updates_input(result)) continue;
    const Node& node = *result.node();
    const auto* concat = node.as<Concat>();
    Cache cache{static_cast<size_t>(node.input(0).index()), index, concat == nullptr};
    if (node.as<Scatter>() == nullptr) {
      const int axis = concat != nullptr ? concat->axis : UpdateCache::kAxis;
      // An input of fixed length cannot take a longer result back.
      if (concat != nullptr && node.input(0).dim(axis).is_constant()) continue;
      if (!result.dim(axis).from_inputs()) continue;
      cache.growth = growth_of(node, axis);
    }
    caches_.push_back(std::move(cache));
  }
}

// Layers whose caches are of one length share their symbols, and so their kernels.
Cache::Growth Caches::growth_of(const Node& node, int axis) {
  const Dim& before = node.input(0).dim(axis);
  const Dim& after = node.output().dim(axis);
  const auto number =
      std::ranges::find_if(groups_,
                           [&](const Group& group) {
                             return group.input_length == before && group.result_length == after;
                           }) -
      groups_.begin();
  const auto new_symbol = [&] {
    const int id = next_symbol_++;
    return Dim(Symbol{id, format("capacity {}", id), 0, kMaxSize, true});
  };
  if (number == std::ssize(groups_)) groups_.push_back({before, after, new_symbol(), new_symbol()});
  return {axis, after, static_cast<int>(number)};
}

View Caches::input_view(const Cache& cache, const Type& type) const {
  if (!cache.growth) return new_view(Buffer::Kind::Given, type, all_axes(type.rank()));
  return with_capacity(Buffer::Kind::Given, type, cache.growth->axis,
                       groups_[cache.growth->group].input_capacity);
}

View Caches::result_view(const Cache& cache, const Type& type) const {
  if (!cache.growth) return new_view(Buffer::Kind::Result, type, all_axes(type.rank()));
  return with_capacity(Buffer::Kind::Result, type, cache.growth->axis,
                       groups_[cache.growth->group].result_capacity);
}

void Caches::bind(const Sizes& capacities, Bindings& bindings) const {
  bindings.resize(std::max<size_t>(bindings.size(), next_symbol_));
  for (size_t i = 0; i < groups_.size(); ++i) {
    const int64_t capacity = i < capacities.size() ? capacities[i] : 0;
    const auto set = [&](const Dim& symbol, const Dim& length) {
      bindings[symbol.as_symbol()->id] = capacity > 0 ? capacity : length.evaluate(bindings);
    };
    set(groups_[i].input_capacity, groups_[i].input_length);
    set(groups_[i].result_capacity, groups_[i].result_length);
  }
}

}  // namespace kiln
