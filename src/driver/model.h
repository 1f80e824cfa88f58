#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>

#include "base/fork_guard.h"
#include "driver/device_run.h"
#include "driver/pipeline.h"
#include "driver/specialisations.h"
#include "import/common/model_files.h"

namespace kiln::driver {

// A source model and its compilations. Any number of threads may run it at once.
class Model {
 public:
  // Compiles now, unless import needs what only a run can tell. It keeps `files`.
  Model(const std::shared_ptr<ModelFiles>& files, Options options);

  const Options& options() const { return options_; }
  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }  // as declared, if compilation was put off
  bool is_constant_input(const std::string& name) const { return constant_inputs_.contains(name); }
  int64_t compile_count() const;
  DType precision() const { return target_->precision(); }

  // What saving takes.
  const std::shared_ptr<ModelFiles>& files() const;
  KernelCache::Entries kernels() const;

  // Takes a value for each of inputs(). A result is its destination (see destinations.h), or else
  // shares memory with nothing. All of them lie at `location`.
  Flattened<Tensor> run(const Flattened<Tensor>& inputs, const Tensors& destinations = {},
                        Profile* profile = nullptr, const Location& location = {});
  gpu::Streams* streams() const { return target_->streams(); }  // null unless it is on a GPU

  // The compilation that serves these inputs, which it makes if there is none. It checks them.
  Match choose(const Flattened<Tensor>& inputs, Copier& copier);

  // The model that sessions run: this one or, if it has variables, one that takes and gives them
  // after the other ports. That is compiled on the first call, and shares the weights.
  Model& for_sessions();
  const Tensors& first_variables() const { return first_variables_; }  // of such a model

  // Frees some memory that no run is using, and tells whether there was any.
  bool release_idle_memory();

 private:
  Model(const Model& plain, const StatefulSource& stateful);

  void compile_ahead();
  Match specialise(const Flattened<Tensor>& inputs);
  std::shared_ptr<const Specialisation> compile(Imported imported, Structures input_structures,
                                                Guards guards);

  Options options_;
  std::shared_ptr<ModelFiles> files_;
  std::shared_ptr<const Source> source_;  // null once no run can need it
  Ports inputs_;
  Ports outputs_;
  std::set<std::string> constant_inputs_;
  std::shared_ptr<Target> target_;
  Specialisations specialisations_;
  RandomStreams random_streams_;  // which all of them continue
  bool always_matches_ = false;   // one compilation serves every run
  ForkSafeMutex compiling_;       // taken before a ForkGuard, so that no fork waits for its queue
  std::atomic<int64_t> compile_count_ = 0;

  std::optional<StatefulSource> stateful_source_;
  std::unique_ptr<Model> stateful_;
  std::atomic<bool> has_stateful_ = false;  // for those who cannot wait for `compiling_`
  Tensors first_variables_;
};

}  // namespace kiln::driver
