#include "fuzz/reading.h"

#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/memory_budget.h"
#include "base/stop.h"
#include "driver/pipeline.h"

namespace kiln::fuzz {
namespace {

Tensor ones(const Port& input) {
  Sizes sizes = input.shape ? Sizes() : Sizes{2, 2};
  if (input.shape) {
    for (const Guards::DeclaredSize& size : *input.shape) sizes.push_back(size.number.value_or(2));
  }
  if (element_count(sizes) > 1 << 14) fail("an example would take too long to fill");
  const std::vector<int64_t> values(element_count(sizes), 1);
  return Tensor::from_integers(input.dtype.value_or(DType::F32), sizes, values);
}

Flattened<Tensor> example_for(const driver::Ports& inputs) {
  Flattened<Tensor> example;
  for (const Port& input : inputs) example.add({ones(input)}, input.is_sequence);
  driver::check_inputs(inputs, example);
  return example;
}

std::unique_ptr<Graph> import(const Source& source, const driver::Ports& inputs) {
  Guards guards;
  try {
    return driver::import_graph(source, inputs, driver::fixed_structures(inputs), guards).graph;
  } catch (const NeedsRun&) {
    return driver::import_for(source, inputs, example_for(inputs), guards).first.graph;
  }
}

void run(const Source& source, const driver::Ports& inputs, std::string_view name) {
  const Flattened<Tensor> example = example_for(inputs);
  Guards guards;
  auto [imported, bindings] = driver::import_for(source, inputs, example, guards);
  const driver::Options options{name == "cpu" ? driver::TargetKind::Cpu : driver::TargetKind::Ref};
  const auto target = driver::make_target(options);
  const auto plan = driver::make_plan(std::move(imported.graph), options, *target);
  const std::function<bool()> never;
  const StopScope stop(0.2, never);
  plan->run(example.tensors, bindings, {});
}

}  // namespace

void expect_refusal(std::string_view message) {
  // Only at the start, since the names that a message quotes are the input's.
  if (!message.starts_with("internal error") && !message.starts_with("<bytes>: internal error"))
    return;
  std::fprintf(stderr, "SUMMARY: %.*s\n", static_cast<int>(message.size()), message.data());
  std::abort();
}

int read_model(ModelFiles::Contents files,
               const std::function<std::unique_ptr<Source>(std::shared_ptr<ModelFiles>)>& open) {
  const BudgetScope memory(std::make_shared<MemoryBudget>(kMemoryLimit));
  std::unique_ptr<Source> source;
  try {
    source = open(std::make_shared<ModelFiles>(std::move(files)));
    const driver::Ports inputs = driver::declared_inputs(*source, {});
    if (const char* target = std::getenv("GRAPHKILN_FUZZ_RUN")) {
      run(*source, inputs, target);
    } else {
      driver::run_passes(*import(*source, inputs), cpu::passes());
    }
  } catch (const Error& error) {
    expect_refusal(error.what());
  } catch (const ResourceError& error) {
    expect_refusal(error.what());
  }
  return source ? 0 : -1;
}

}  // namespace kiln::fuzz
