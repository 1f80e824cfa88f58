#include "targets/ref/ref.h"

#include <chrono>
#include <deque>
#include <unordered_map>

#include "base/error.h"
#include "base/stop.h"
#include "ops/constant.h"
#include "ops/label.h"
#include "ops/matmul.h"
#include "ops/window.h"
#include "runtime/weight_store.h"

namespace kiln::ref {
namespace {

// A run keeps each value in a numbered slot.
using Slots = std::vector<size_t>;

Tensors read(const Tensors& values, const Slots& slots) {
  Tensors tensors;
  tensors.reserve(slots.size());
  for (const size_t slot : slots) tensors.push_back(values[slot]);
  return tensors;
}

void write(Tensors tensors, const Slots& slots, Tensors& values) {
  for (size_t i = 0; i < slots.size(); ++i) values[slots[i]] = std::move(tensors[i]);
}

// Only products count, as is usual.
double flops_of(const Node& node, const Tensors& inputs, const Tensors& results) {
  int64_t depth = 0;
  if (node.as<MatMul>() != nullptr) depth = inputs[0].sizes().back();
  if (const auto* conv = node.as<Conv>()) {
    depth = inputs[1].sizes()[1] * element_count(conv->window.size);
  }
  return depth == 0 ? 0 : 2 * static_cast<double>(depth) * static_cast<double>(results[0].count());
}

class RefPlan final : public Plan {
 public:
  explicit RefPlan(std::shared_ptr<const Graph> graph);
  Tensors run(const Tensors& inputs, Bindings& bindings, const Request& request) const override;

 private:
  struct Step {
    const Node* node;
    Types result_types;
    Slots inputs;
    Slots results;
    Slots last_uses;
    std::vector<std::unique_ptr<Plan>> regions;

    Tensors run(const Tensors& operands, Bindings& bindings) const;
  };

  void find_last_uses();

  std::shared_ptr<const Graph> graph_;
  Tensors initial_values_;  // by slot: the constants, which need no step
  Slots parameters_;
  Slots outputs_;
  std::vector<Step> steps_;
};

RefPlan::RefPlan(std::shared_ptr<const Graph> graph) : graph_(std::move(graph)) {
  std::unordered_map<Value, size_t> slot_of;
  const auto slots = [&](const Values& values) {
    Slots result;
    for (const Value value : values) {
      const auto [entry, is_new] = slot_of.try_emplace(value, slot_of.size());
      if (is_new) {
        const Tensor* constant = constant_of(value);
        initial_values_.push_back(constant != nullptr ? *constant : Tensor());
      }
      result.push_back(entry->second);
    }
    return result;
  };

  parameters_ = slots(graph_->parameters());
  for (const Node& node : graph_->nodes()) {
    if (node.as<Constant>() != nullptr) continue;
    Step step{&node, types_of(node.outputs()), slots(node.inputs()), slots(node.outputs())};
    for (const auto& region : node.regions()) {
      step.regions.push_back(compile(std::shared_ptr<const Graph>(graph_, region.get())));
    }
    steps_.push_back(std::move(step));
  }
  outputs_ = slots(graph_->outputs());
  find_last_uses();
}

void RefPlan::find_last_uses() {
  std::vector<bool> needed_later(initial_values_.size());
  for (const size_t slot : outputs_) needed_later[slot] = true;
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    for (const Slots* slots : {&step->inputs, &step->results}) {
      for (const size_t slot : *slots) {
        if (!needed_later[slot]) step->last_uses.push_back(slot);
        needed_later[slot] = true;
      }
    }
  }
}

Tensors RefPlan::Step::run(const Tensors& operands, Bindings& bindings) const {
  // A node inside a region names its own origin.
  bool in_region = false;
  const RegionRunner run_region = [&](int region, const Tensors& arguments) {
    if (region < 0 || region >= std::ssize(regions)) fail("there is no region {}", region);
    in_region = true;
    Tensors outputs = regions[region]->run(arguments, bindings, {});
    in_region = false;
    return outputs;
  };
  try {
    check_stop();
    return evaluate(node->op(), operands, result_types, bindings, run_region);
  } catch (const Error& error) {
    if (in_region || node->origin().empty()) throw;
    fail("{}: {}", to_string(node->origin()), error.what());
  }
}

Tensors RefPlan::run(const Tensors& inputs, Bindings& bindings, const Request& request) const {
  Profile* profile = request.profile;
  using Clock = std::chrono::steady_clock;
  if (inputs.size() != parameters_.size()) {
    fail("the graph takes {} inputs, but has {}", parameters_.size(), inputs.size());
  }
  if (profile != nullptr && profile->empty()) {
    for (const Step& step : steps_) {
      profile->push_back(
          {std::string(label(*step.node)), step.node->origin(), /*is_fallback=*/true});
    }
  }

  Tensors values = initial_values_;
  write(inputs, parameters_, values);
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    const auto start = Clock::now();
    const Tensors operands = read(values, step.inputs);
    Tensors results = step.run(operands, bindings);
    if (profile != nullptr) {
      (*profile)[i].seconds += std::chrono::duration<double>(Clock::now() - start).count();
      (*profile)[i].flops += flops_of(*step.node, operands, results);
    }
    write(std::move(results), step.results, values);
    for (const size_t slot : step.last_uses) values[slot] = Tensor();
  }
  return read(values, outputs_);
}

struct ConstantNode {
  Graph& graph;
  Node& node;
  Tensor value;
};

void find_constants(Graph& graph, std::deque<ConstantNode>& found) {
  for (Node& node : graph.nodes()) {
    for (const auto& region : node.regions()) find_constants(*region, found);
    const auto* constant = node.as<Constant>();
    if (constant != nullptr && node.output().use_count() > 0)
      found.push_back({graph, node, constant->value});
  }
}

class RefTarget final : public Target {
 public:
  explicit RefTarget(int threads) : threads_(threads) {}

  Passes passes() const override { return {}; }

  std::unique_ptr<Plan> compile(std::unique_ptr<Graph> graph) override {
    std::deque<ConstantNode> constants;
    find_constants(*graph, constants);
    std::vector<Tensor*> values;
    values.reserve(constants.size());
    for (ConstantNode& constant : constants) values.push_back(&constant.value);
    parallel_for(weights_.place(values), threads_);
    for (auto& [owner, node, value] : constants) {
      owner.replace_uses(node.output(),
                         owner.insert(&node, Constant{value}, {}, node.origin()).output());
      owner.erase(node);
    }
    return ref::compile(std::move(graph));
  }

 private:
  int threads_;
  WeightStore weights_;
};

}  // namespace

std::unique_ptr<Plan> compile(std::shared_ptr<const Graph> graph) {
  return std::make_unique<RefPlan>(std::move(graph));
}

std::unique_ptr<Target> make_target(int threads) { return std::make_unique<RefTarget>(threads); }

}  // namespace kiln::ref
