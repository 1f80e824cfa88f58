#pragma once

#include "support/compile.h"
#include "support/model.h"

// The tests in this folder hold for every target that generates code. They are linked into one
// program for the CPU and one for GPUs.
namespace kiln::testing {

// One way to compile: a processor or a device, with its options.
struct Target {
  std::string name;
  std::function<std::unique_ptr<Plan>(std::unique_ptr<Graph>)> compile;
  bool uses_halves = false;
};

// One set of inputs, and what `ref` makes of them.
struct Example {
  Tensors inputs;
  Tensors expected;
};

// Each program defines these three.
std::vector<Target> every_target();
Target usual_target();
void expect_everywhere(const Recipe& recipe, const std::vector<Example>& examples,
                       double tolerance);

std::vector<Target> full_precision_targets();

// A recipe compiled without the portable rewrites, so that kernels see it as written.
class Compiled {
 public:
  explicit Compiled(const Recipe& recipe, const Target& target = usual_target());

  Tensors run(const Tensors& inputs) const { return model_.run(*plan_, inputs); }
  // What each step computes, without tile shapes or transfers: "conv 3x3 + max | copy".
  std::string steps(const SymbolValues& symbols = {}) const;

  Profile profile(const SymbolValues& symbols = {}) const;

 private:
  Model model_;
  std::unique_ptr<Plan> plan_;
};

std::vector<Example> random_examples(const Recipe& recipe, const std::vector<SymbolValues>& sizes);

// Compiles once for each of `targets`. Where one uses halves, f32 results may be off by what a few
// roundings to 16 bits explain, and a comparison that is so near a tie may fall either way.
void expect_on(const std::vector<Target>& targets, const Recipe& recipe,
               const std::vector<Example>& examples, double tolerance = 1e-5);

// These compare every target with `ref`.
void expect_like_ref(const Recipe& recipe, const std::vector<SymbolValues>& sizes = {{}},
                     double tolerance = 1e-5);
void expect_like_ref_on(const Recipe& recipe, const Tensors& inputs, double tolerance = 1e-5);

// Unlike is_close(), it holds each element to its own magnitude.
void expect_each_close(const Tensors& actual, const Example& example, double tolerance);

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

Value softmax(Model& m, Value x, const Axes& axes);

}  // namespace kiln::testing
