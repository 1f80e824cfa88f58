#include "driver/model.h"

#include <future>

#include "base/error.h"
#include "base/memory_budget.h"
#include "driver/destinations.h"
#include "driver/open.h"
#include "driver/packing.h"
#include "targets/gpu/kernel_limits.h"

namespace kiln::driver {

Model::Model(const std::shared_ptr<ModelFiles>& files, Options options)
    : options_(std::move(options)),
      files_(files),
      source_(open_model(files, options_.cut, options_.custom_operators)),
      inputs_(declared_inputs(*source_, options_.input_shapes)),
      constant_inputs_(source_->constant_inputs()),
      target_(make_target(options_)),
      stateful_source_(source_->stateful()) {
  // This goes on beside the compilation, if a thread can be had.
  const std::launch when = files->is_small() ? std::launch::deferred : std::launch::async;
  auto prepared = std::async(when | std::launch::deferred, &ModelFiles::prepare_to_keep, files);
  gpu::until_kernels_fit([&] { compile_ahead(); });
  prepared.get();
  files_->keep();
}

Model::Model(const Model& plain, const StatefulSource& stateful)
    : options_(plain.options_),
      files_(plain.files()),
      source_(stateful.source),
      inputs_(declared_inputs(*source_, options_.input_shapes)),
      target_(plain.target_),
      first_variables_(stateful.first) {
  gpu::until_kernels_fit([&] { compile_ahead(); });
}

Model& Model::for_sessions() {
  if (!stateful_source_) return *this;
  const std::scoped_lock lock(compiling_);
  const ForkGuard guard;
  if (!stateful_) stateful_.reset(new Model(*this, *stateful_source_));
  has_stateful_ = true;
  return *stateful_;
}

const std::shared_ptr<ModelFiles>& Model::files() const {
  files_->distrust();
  return files_;
}

int64_t Model::compile_count() const {
  return compile_count_ + (has_stateful_ ? stateful_->compile_count() : 0);
}

KernelCache::Entries Model::kernels() const {
  const ForkGuard guard;
  return options_.kernels->entries();
}

Flattened<Tensor> Model::run(const Flattened<Tensor>& inputs, const Tensors& destinations,
                             Profile* profile, const Location& location) {
  DeviceRun run(streams(), location);
  check_overlaps(outputs_, destinations, inputs_, inputs);
  run.acquire_inputs(inputs.tensors);
  for (const Tensor& destination : destinations) run.acquire(destination);
  Match match = choose(inputs, run.copier());
  const Specialisation& chosen = *match.specialisation;
  const RunAccounting tab;
  const Request request{
      .profile = profile,
      .destinations = by_result(outputs_, destinations, chosen.output_structures),
      .stream = run.stream(),
      .stays_on_device = std::vector(
          run.array_side() == Side::Device ? tensor_count(chosen.output_structures) : 0, true)};
  Flattened<Tensor> results =
      unpack({chosen.plan->run(inputs.tensors, match.bindings, request), chosen.output_structures},
             run.copier());
  deliver(outputs_, destinations, results, run.copier(), run.array_side());
  run.end(inputs.tensors, results.tensors);
  return results;
}

bool Model::release_idle_memory() {
  return target_->release_idle_memory() || (!always_matches_ && specialisations_.drop_idlest()) ||
         (has_stateful_ && stateful_->release_idle_memory());
}

void Model::compile_ahead() try {
  const ForkGuard guard;
  Guards guards;
  Structures structures = fixed_structures(inputs_);
  Imported imported = import_graph(*source_, inputs_, structures, guards, random_streams_);
  outputs_ = inferred_outputs(*source_, {imported.graph->outputs(), imported.output_structures});
  always_matches_ = guards.always_match();
  // A GPU's target may ask for the graph again.
  if (always_matches_ && device_of(options_) == nullptr) source_.reset();
  compile(std::move(imported), std::move(structures), std::move(guards));
  if (always_matches_) source_.reset();
} catch (const NeedsRun&) {
  outputs_ = declared_outputs(*source_);
}

Match Model::choose(const Flattened<Tensor>& inputs, Copier& copier) {
  check_inputs(inputs_, inputs);
  // Copying an input to the host waits for the device, so it is done only if a guard may read it.
  std::optional<Flattened<Tensor>> fetched;
  const auto fetch = [&](auto is_wanted) -> const Flattened<Tensor>& {
    for (size_t i = 0; i < inputs.tensors.size(); ++i) {
      const Tensor& x = inputs.tensors[i];
      if (!x.is_on_device() || !is_wanted(i) || x.count() > Guards::kSmallInput) continue;
      if (!fetched) fetched = inputs;
      fetched->tensors[i] = copier.on(Side::Host, fetched->tensors[i]);
    }
    return fetched ? *fetched : inputs;
  };
  std::optional<Match> match =
      specialisations_.find(fetch([&](size_t i) { return specialisations_.may_read(i); }));
  if (match) return std::move(*match);
  const Flattened<Tensor>& example = fetch([](size_t) { return true; });
  return gpu::until_kernels_fit([&] { return specialise(example); });
}

Match Model::specialise(const Flattened<Tensor>& inputs) {
  const std::scoped_lock lock(compiling_);
  const ForkGuard guard;
  // Another thread may have compiled for such inputs while this one waited.
  if (std::optional<Match> match = specialisations_.find(inputs)) return std::move(*match);

  files_->distrust();
  Guards guards;
  auto [imported, bindings] = import_for(*source_, inputs_, inputs, guards, random_streams_);
  return {compile(std::move(imported), inputs.structures, std::move(guards)), std::move(bindings)};
}

std::shared_ptr<const Specialisation> Model::compile(Imported imported, Structures input_structures,
                                                     Guards guards) {
  auto specialisation = std::make_shared<Specialisation>();
  specialisation->input_structures = std::move(input_structures);
  specialisation->output_structures = std::move(imported.output_structures);
  specialisation->guards = std::move(guards);
  specialisation->plan = make_plan(std::move(imported.graph), options_, *target_);
  specialisations_.add(specialisation);
  ++compile_count_;
  return specialisation;
}

}  // namespace kiln::driver
