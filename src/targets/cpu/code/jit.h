#pragma once

#include <memory>
#include <string>
#include <vector>

#include "targets/cpu/code/code.h"
#include "targets/cpu/machine.h"

namespace kiln::cpu {

// Turns functions into machine code, which lives as long as it does.
class Jit {
 public:
  explicit Jit(const Machine& machine);
  ~Jit();
  Jit(const Jit&) = delete;
  Jit& operator=(const Jit&) = delete;

  // Finishes `code`, and returns its number. Equal functions get one number.
  int add(Code& code);
  // Compiles all that was added, and gives an object file for each number.
  std::vector<std::string> compile(int threads);
  static std::string symbol_name(size_t number);
  // Makes those objects callable.
  void link(const std::vector<std::string>& objects);
  KernelFunction function(int number) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::cpu
