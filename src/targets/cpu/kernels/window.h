#pragma once

#include "ops/window.h"
#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {

// f32 holds every sum of so many products of quantised values.
inline constexpr int64_t kMaxDepthwiseTerms = (1 << 24) / (255 * 255);

// The taps of a line up to this wide are written out, and share their loads.
inline constexpr int64_t kWidestLine = 7;

// A window that keeps its channels apart: a pool, or a depthwise convolution.
struct WindowConfig {
  // The channels of the image are contiguous. A convolution also has what pack_depthwise() gives.
  enum Operand : uint8_t { kImage, kWeights, kWeightSums };

  Window window;
  Reduction reduction;
  int64_t line_taps;  // the window's width, or 1 if that is too wide to write out
  int64_t pixels;     // of a row, in one region

  static constexpr std::string_view kName = "window";
  void fields(Fields& f) const;
  AnyEmitter emitter(Kernel& k) const;
};

WindowConfig choose_window(const Window& window, Reduction reduction, const Fusion& fusion,
                           const Machine& machine);

// The weights' first axis is contiguous. If the image holds quantised values, they are constant and
// centred.
std::vector<View> pack_depthwise(View weights, DType image, const Machine& machine);

}  // namespace kiln::cpu
