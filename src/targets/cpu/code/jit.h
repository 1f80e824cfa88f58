#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/kernel_cache.h"
#include "targets/cpu/code/code.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

// Turns functions into machine code, which lives as long as it does.
class Jit {
 public:
  // The cache, if any, is in use until compile() returns.
  explicit Jit(const Machine& machine, KernelCache* cache = nullptr);
  ~Jit();
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;

  // Finishes `code`, and returns its number. Equal functions get one number.
  int add(Code& code);
  // Gives an object file for each number, and compiles those that the cache lacks.
  std::vector<std::string> compile(int threads);
  const std::string& symbol_name(size_t number) const;
  // Makes those objects callable.
  void link(const std::vector<std::string>& objects);
  KernelFunction function(int number) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::cpu
