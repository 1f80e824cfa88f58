#pragma once

#include <functional>
#include <string>

namespace kiln::cpu {

// One way to generate a convolution or a matmul, by how the cost model ranks its choices. Every
// variant is valid for every layer, and number 0 is the one expected to be quickest.
struct Variant {
  static constexpr int kTiles = 3;
  static constexpr int kAlgorithms = 3;
  static constexpr int kCount = kTiles * kAlgorithms;

  int number = 0;

  int tile_rank() const { return number % kTiles; }
  int algorithm_rank() const { return number / kTiles; }
};

// Gives the variant for a layer, which is named by all that its speed depends on.
using Tuning = std::function<Variant(const std::string& layer)>;

}  // namespace kiln::cpu
