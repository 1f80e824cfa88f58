#pragma once

#include <map>

#include "targets/cpu/kernels/kernel.h"

namespace kiln::cpu {

// The text of all that shapes a kernel's code and its launch, apart from the processor: its config,
// its fused body, and the layouts of its operands.
//
// An emitter never sees the real operands. It gets stand-ins that hold only what the text spells,
// so nothing can be left out of the key. A stand-in starts at offset 0 of a buffer of its own.
class KernelKey {
 public:
  KernelKey(std::string_view kind, Fields config, const Operands& real);

  const std::string& text() const { return fields_.text(); }
  const Operands& stand_ins() const { return stand_ins_; }
  const std::vector<Symbol>& symbols() const { return symbols_; }

  static constexpr int64_t kNoBuffer = -1;
  int64_t number_of(const Buffer* stand_in) const;
  Argument real_argument(int64_t number, const Dim& bytes) const;

 private:
  struct Base {
    std::shared_ptr<Buffer> real;
    Dim offset;
    std::shared_ptr<Buffer> stand_in;
  };

  void add_body(const Fusion& fusion);
  std::vector<View> add_views(std::string_view role, const std::vector<View>& views);
  size_t base_of(const View& view);
  void add_symbols();

  Fields fields_;
  std::vector<Base> bases_;
  Operands stand_ins_;
  std::vector<Symbol> symbols_;
};

}  // namespace kiln::cpu
