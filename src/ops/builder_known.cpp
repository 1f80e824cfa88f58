// Working out values during import, by specialising on the inputs that they come from.
#include <algorithm>

#include "base/error.h"
#include "ops/builder.h"
#include "ops/check.h"
#include "ops/constant.h"
#include "ops/node_dims.h"
#include "ops/random.h"
#include "ops/unknowable.h"

namespace kiln {

// Runs just the nodes that one value or size needs.
class Builder::Knowledge {
 public:
  explicit Knowledge(const Builder& builder) : b_(builder) {}

  Tensor value_of(Value x) {
    std::vector<const Node*> needs;
    add_needs(x, needs);
    for (const Node* node : schedule(std::move(needs))) run(*node);
    return read(x);
  }

  int64_t value_of(const Dim& dim) {
    std::vector<const Node*> needs;
    add_needs(dim, needs);
    for (const Node* node : schedule(std::move(needs))) run(*node);
    specialise(dim);
    return dim.evaluate(bindings_);
  }

 private:
  [[noreturn]] static void unknowable(const std::string& cause) {
    fail("a value that {} depends on {}", kMustBeKnown, cause);
  }

  bool is_in_region(Value x) const {
    const Builder* top = &b_;
    while (top->outer_ != nullptr) top = top->outer_;
    return &x.graph() != &top->graph_;
  }

  void add_needs(Value x, std::vector<const Node*>& needs) const {
    x = b_.uncaptured(x);
    if (x.node() != nullptr) {
      needs.push_back(x.node());
    } else if (is_in_region(x)) {
      unknowable("a value that changes as a loop runs");
    } else if (b_.guards_ == nullptr || element_count(x.shape()).lower() > Guards::kSmallInput) {
      unknowable(format("the elements of input \"{}\"", x.name()));
    }
  }

  void add_needs(const Dim& dim, std::vector<const Node*>& needs) const {
    for (const Symbol* symbol : dim.symbols()) {
      if (symbol->from_inputs && b_.guards_ != nullptr) continue;
      const Node* binder = b_.binder_of(*symbol);
      if (binder == nullptr) unknowable("the size " + symbol->name);
      needs.push_back(binder);
    }
  }

  // All that `pending` needs, in an order in which it can run. It comes first, so that what no run
  // could tell is reported without waiting for one.
  std::vector<const Node*> schedule(std::vector<const Node*> pending) const {
    std::vector<const Node*> order;
    std::unordered_map<const Node*, bool> is_scheduled;
    while (!pending.empty()) {
      const Node* node = pending.back();
      const auto [entry, is_new] = is_scheduled.try_emplace(node, false);
      if (!is_new) {
        if (!std::exchange(entry->second, true)) order.push_back(node);
        pending.pop_back();
        continue;
      }
      if (!node->regions().empty()) unknowable(to_string(node->origin()));
      if (node->as<Random>() || node->as<ReserveRandom>()) unknowable("random numbers");
      std::vector<const Node*> needs;
      for (const Value input : node->inputs()) add_needs(input, needs);
      for (const Dim& dim : symbolic_dims(*node)) add_needs(dim, needs);
      std::erase(needs, node);
      pending.insert(pending.end(), needs.begin(), needs.end());
    }
    return order;
  }

  void run(const Node& node) {
    for (const Dim& dim : symbolic_dims(node)) specialise(dim);
    Tensors inputs;
    for (const Value input : node.inputs()) inputs.push_back(read(input));
    results_[&node] = evaluate(node.op(), inputs, types_of(node.outputs()), bindings_);

    const Shape bound = node.op().binds();
    for (const Dim& symbol : bound) bound_.insert(symbol.as_symbol()->id);
    if (!bound.empty()) enforce_checks();
  }

  Tensor read(Value x) const {
    x = b_.uncaptured(x);
    return x.node() != nullptr ? results_.at(x.node())[x.index()]
                               : b_.guards_->input_value(x.index());
  }

  // Pins the value of `dim` alone where it can: n == 1 has one value for most n.
  void specialise(const Dim& dim) {
    if (dim.is_constant()) return;
    if (dim.from_inputs()) b_.guards_->value_of(dim);
    for (const Symbol* symbol : dim.symbols()) {
      if (!symbol->from_inputs) continue;
      if (!dim.from_inputs()) b_.guards_->value_of(Dim(*symbol));
      bind_from_example(*symbol);
    }
  }

  bool bind_from_example(const Symbol& symbol) {
    const std::optional<int64_t> value = b_.guards_->example_value(Dim(symbol));
    if (!value) return false;
    if (symbol.id >= bindings_.size()) bindings_.resize(symbol.id + 1);
    bindings_[symbol.id] = *value;
    return true;
  }

  // Later nodes trust the checks on the sizes that are now bound.
  void enforce_checks() {
    const auto has_value = [&](const Symbol* symbol) {
      return bound_.contains(symbol->id) || bind_from_example(*symbol);
    };
    const auto can_evaluate = [&](const Dim& dim) {
      const std::vector<const Symbol*> symbols = dim.symbols();
      return std::all_of(symbols.begin(), symbols.end(), has_value);
    };
    for (const Builder* b = &b_; b != nullptr; b = b->outer_) {
      for (const Node* node : b->checks_on_data_) {
        const Shape dims = symbolic_dims(*node);
        if (!std::all_of(dims.begin(), dims.end(), can_evaluate)) continue;
        const Check& check = *node->as<Check>();
        if (check.condition.holds(bindings_)) continue;
        // A branch keeps the error, which must then hold for every run of this compilation.
        for (const Dim& dim : dims) specialise(dim);
        check.enforce(bindings_);
      }
    }
  }

  const Builder& b_;
  Bindings bindings_;
  std::unordered_set<int> bound_;  // by the nodes that have run
  std::unordered_map<const Node*, Tensors> results_;
};

int64_t Builder::known(const Dim& dim) {
  return dim.is_constant() ? dim.constant() : Knowledge(*this).value_of(dim);
}

Tensor Builder::known(Value x) {
  const Tensor* tensor = constant_of(x);
  return tensor != nullptr ? *tensor : Knowledge(*this).value_of(x);
}

}  // namespace kiln
