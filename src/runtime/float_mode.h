#pragma once

#include <cstdint>

namespace kiln {

enum class Denormals : uint8_t { Kept, Flushed };

// Puts the calling thread in a known mode, for as long as it lives: rounding is to nearest, and
// nothing traps. A result then depends neither on the caller's mode, which some libraries change
// for the whole process, nor on which thread computed it.
class FloatMode {
 public:
  explicit FloatMode(Denormals denormals = Denormals::Kept);
  ~FloatMode();
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
  uint64_t old_mode_;
};

}  // namespace kiln
