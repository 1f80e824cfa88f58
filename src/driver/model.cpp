#include "driver/model.h"

#include "base/error.h"
#include "driver/fork_guard.h"

namespace kiln::driver {

Model::Model(std::unique_ptr<Source> source, Options options)
    : source_(std::move(source)),
      options_(std::move(options)),
      inputs_(declared_inputs(*source_, options_.input_shapes)),
      constant_inputs_(source_->constant_inputs()) {
  try {
    compile_ahead();
  } catch (const NeedsRun&) {
    outputs_ = declared_outputs(*source_);
  }
  if (source_) source_->detach();
}

Flat<Tensor> Model::run(const Flat<Tensor>& inputs, Profile* profile) {
  check_inputs(inputs_, inputs);
  std::optional<Match> match = specialisations_.find(inputs);
  if (!match) match = specialise(inputs);

  Tensors results = match->specialisation->plan->run(inputs.tensors, match->bindings, {profile});
  for (Tensor& result : results) {
    if (!result.is_sole_owner()) result = result.clone();
  }
  return {std::move(results), match->specialisation->output_forms};
}

void Model::compile_ahead() {
  const ForkGuard guard;
  Facts facts;
  Forms forms = fixed_forms(inputs_);
  Imported imported = import_graph(*source_, inputs_, forms, facts);
  outputs_ = inferred_outputs(*source_, {imported.graph->outputs(), imported.output_forms});
  if (facts.always_match()) source_.reset();
  compile(std::move(imported), std::move(forms), std::move(facts));
}

Match Model::specialise(const Flat<Tensor>& inputs) {
  const ForkGuard guard;
  const std::scoped_lock lock(compiling_);
  // Another thread may have compiled for such inputs while this one waited.
  if (std::optional<Match> match = specialisations_.find(inputs)) return std::move(*match);

  Facts facts(inputs.tensors);
  Imported imported = import_graph(*source_, inputs_, inputs.forms, facts);
  facts.forget_example();
  std::optional<Bindings> bindings = facts.match(inputs.tensors);
  if (!bindings) fail("internal error: a compilation does not fit the inputs that it was made for");
  return {compile(std::move(imported), inputs.forms, std::move(facts)), std::move(*bindings)};
}

std::shared_ptr<const Specialisation> Model::compile(Imported imported, Forms input_forms,
                                                     Facts facts) {
  auto specialisation = std::make_shared<Specialisation>();
  specialisation->input_forms = std::move(input_forms);
  specialisation->output_forms = std::move(imported.output_forms);
  specialisation->facts = std::move(facts);
  specialisation->plan = make_plan(std::move(imported.graph), options_);
  specialisations_.add(specialisation);
  ++compile_count_;
  return specialisation;
}

}  // namespace kiln::driver
