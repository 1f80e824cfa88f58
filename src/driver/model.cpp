#include "driver/model.h"

#include "base/error.h"
#include "driver/fork_guard.h"

namespace kiln::driver {

Model::Model(std::unique_ptr<Source> source, Options options)
    : source_(std::move(source)),
      options_(std::move(options)),
      inputs_(declared_inputs(*source_, options_.input_shapes)) {
  try {
    compile_ahead();
  } catch (const NeedsRun&) {
    outputs_ = declared_outputs(*source_);
  }
}

Tensors Model::run(const Tensors& inputs, Profile* profile) {
  check_inputs(inputs_, inputs);
  std::optional<Match> match = specialisations_.find(inputs);
  if (!match) match = specialise(inputs);

  Tensors results = match->specialisation->plan->run(inputs, match->bindings, profile);
  for (Tensor& result : results) {
    if (!result.is_sole_owner()) result = result.clone();
  }
  return results;
}

void Model::compile_ahead() {
  const ForkGuard guard;
  Facts facts;
  std::unique_ptr<Graph> graph = import_graph(*source_, inputs_, facts);
  outputs_ = inferred_outputs(*source_, *graph);
  // Without the source, each weight is freed as soon as the target has packed it.
  if (facts.always_match()) source_.reset();
  compile(std::move(graph), std::move(facts));
}

Match Model::specialise(const Tensors& inputs) {
  const ForkGuard guard;
  const std::scoped_lock lock(compiling_);
  // Another thread may have compiled for such inputs while this one waited.
  if (std::optional<Match> match = specialisations_.find(inputs)) return std::move(*match);

  Facts facts(inputs);
  std::unique_ptr<Graph> graph = import_graph(*source_, inputs_, facts);
  facts.forget_example();
  std::optional<Bindings> bindings = facts.match(inputs);
  if (!bindings) fail("internal error: a compilation does not fit the inputs that it was made for");
  return {compile(std::move(graph), std::move(facts)), std::move(*bindings)};
}

std::shared_ptr<const Specialisation> Model::compile(std::unique_ptr<Graph> imported, Facts facts) {
  auto specialisation = std::make_shared<Specialisation>();
  specialisation->facts = std::move(facts);
  specialisation->plan = make_plan(std::move(imported), options_);
  specialisations_.add(specialisation);
  ++compile_count_;
  return specialisation;
}

}  // namespace kiln::driver
