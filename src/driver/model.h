#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>

#include "driver/pipeline.h"
#include "driver/specialisations.h"

namespace kiln::driver {

// A source model and its compilations. Any number of threads may run it at once.
class Model {
 public:
  // Compiles now, unless import needs what only a run can tell.
  Model(std::unique_ptr<Source> source, Options options);

  const Ports& inputs() const { return inputs_; }
  const Ports& outputs() const { return outputs_; }  // as declared, if compilation was put off
  bool is_constant_input(const std::string& name) const { return constant_inputs_.contains(name); }
  int64_t compile_count() const { return compile_count_; }

  // Takes a value for each of inputs(). The results share memory with nothing.
  Flat<Tensor> run(const Flat<Tensor>& inputs, Profile* profile = nullptr);

 private:
  void compile_ahead();
  Match specialise(const Flat<Tensor>& inputs);
  std::shared_ptr<const Specialisation> compile(Imported imported, Forms input_forms, Facts facts);

  std::unique_ptr<Source> source_;  // null once no run can need another compilation
  Options options_;
  Ports inputs_;
  Ports outputs_;
  std::set<std::string> constant_inputs_;
  Specialisations specialisations_;
  std::mutex compiling_;
  std::atomic<int64_t> compile_count_ = 0;
};

}  // namespace kiln::driver
