// What a region sees of the graphs around it.
#include <algorithm>

#include "ops/builder.h"
#include "ops/constant.h"

namespace kiln {

Builder::Builder(Graph& region, Builder& outer)
    : graph_(region), guards_(outer.guards_), origin_(outer.origin_), outer_(&outer) {}

Value Builder::capture(Value x) {
  if (outer_ == nullptr || !x || &x.graph() == &graph_) return x;
  const bool is_copied = x.made_by<Constant>() != nullptr || x.made_by<DimTensor>() != nullptr;
  if (!is_copied) x = outer_->capture(x);
  const auto [entry, is_new] = inside_.try_emplace(x);
  Value& inside = entry->second;
  if (!is_new) return inside;
  if (is_copied) {
    inside = graph_.insert(before_, x.node()->op(), {}, x.node()->origin()).output();
  } else {
    inside = graph_.add_parameter(x.type());
    captures_.push_back(x);
  }
  inside.set_name(x.name());
  return inside;
}

Value Builder::uncaptured(Value x) const {
  if (outer_ == nullptr || x.node() != nullptr) return x;
  if (&x.graph() != &graph_) return outer_->uncaptured(x);
  const int64_t place = x.index() - (std::ssize(graph_.parameters()) - std::ssize(captures_));
  return place < 0 ? x : outer_->uncaptured(captures_[place]);
}

const Node* Builder::binder_of(const Symbol& symbol) const {
  if (const auto found = binders_.find(symbol.id); found != binders_.end()) return found->second;
  return outer_ != nullptr ? outer_->binder_of(symbol) : nullptr;
}

bool Builder::binds_part_of(const Dim& dim) const {
  const std::vector<const Symbol*> symbols = dim.symbols();
  return std::any_of(symbols.begin(), symbols.end(),
                     [&](const Symbol* symbol) { return binders_.contains(symbol->id); });
}

}  // namespace kiln
