#include <set>

#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

TEST(ConvKernel, TakesDotProductsOnlyWhereColumnsAreFewAndDeep) {
  const auto takes_dots = [](int channels, int64_t outputs) {
    const Compiled compiled([&](Model& m) {
      return Values{m.conv(m.input({1, channels, 1, 1}), m.weights({outputs, channels, 1, 1}),
                           square_window(1), 1)};
    });
    return compiled.profile()[0].kernel.ends_with("[dot products]");
  };
  EXPECT_TRUE(takes_dots(128, 1));
  EXPECT_FALSE(takes_dots(8, 1));
  EXPECT_FALSE(takes_dots(128, 16));
}

TEST(ConvKernel, EveryConfigMatchesRefAndTheyDiffer) {
  const Recipe recipe = [](Model& m) {
    return Values{
        m.conv(m.input({1, 20, 11, 13}), m.weights({70, 20, 3, 3}), square_window(3, 1, 1), 1)};
  };
  const Model model(recipe);
  const Tensors inputs = model.random_inputs();
  const Tensors expected = model.run_ref(inputs);
  std::set<std::string> kernels;
  size_t count = 1;
  for (size_t number = 0; number < count; ++number) {
    const auto tuning = [&](const std::string& /*layer*/, const std::vector<std::string>& configs) {
      count = configs.size();
      return number;
    };
    const Compiled compiled(recipe, on_cpu({.tuning = tuning}));
    EXPECT_TRUE(is_close(compiled.run(inputs), expected));
    kernels.insert(compiled.profile()[1].kernel);
  }
  EXPECT_GE(count, 9);
  EXPECT_EQ(kernels.size(), count);
}

}  // namespace
}  // namespace kiln::testing
