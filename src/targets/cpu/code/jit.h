#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/kernel_cache.h"
#include "runtime/parallel_for.h"
#include "targets/cpu/code/code.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

// Turns functions into machine code, which lives as long as it does.
class Jit {
 public:
  // The cache, if any, is in use until the jobs of compile() are done.
  explicit Jit(const Machine& machine, KernelCache* cache = nullptr);
  ~Jit();
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;

  // Finishes `code`, and returns its number. Equal functions get one number.
  int add(Code& code);
  // The number of a function with this symbol_name(), if it was added or is in the cache.
  std::optional<int> find(const std::string& name);
  const std::string& symbol_name(size_t number) const;

  // Compiles the functions that the cache lacks. The jobs come longest first.
  [[nodiscard]] Jobs compile(int threads);
  const std::vector<std::string>& objects() const;  // an object file for each number

  void link();  // makes those callable, and drops them
  KernelFunction function(int number) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::cpu
