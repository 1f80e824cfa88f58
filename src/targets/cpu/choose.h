#pragma once

#include "targets/cpu/kernels/product.h"

// The choice of a kernel for a convolution or a matmul, by the cost model.
namespace kiln::cpu {

// What may overrule it.
struct Preferences {
  // Picks one of the configs, of which the likeliest come first.
  std::function<std::optional<size_t>(const std::vector<ProductConfig>&)> tuned;
  // Whether the model holds the weights in that layout already.
  std::function<bool(const ProductConfig&)> has_layout;
  double costliest_use = 0;  // the cycles of any earlier product with these weights in this plan
};

ProductConfig choose_product(const Gemm& gemm, const Machine& machine,
                             const Preferences& preferences);

// A direct kernel, and 1 in the runs that it is to take.
struct TinyMapChoice {
  ProductConfig config;
  Dim is_taken;
};

// For a layer whose size varies, and whose `usual` config has so many transformed weights that a
// few pixels would only wait for them.
std::optional<TinyMapChoice> choose_for_tiny_maps(const ProductConfig& usual, const Gemm& gemm,
                                                  const Machine& machine);

}  // namespace kiln::cpu
