#include <thread>

#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

TEST(Frame, StoresStraightIntoADestinationThatFits) {
  const Recipe recipe = [](Model& m) { return Values{m.pointwise(Fn::Neg, {m.input({3, 5})})}; };
  Model model(recipe);
  const Tensors inputs = model.random_inputs();
  fuse(model.graph(), cpu::passes());
  const auto plan = compile(model.take_graph(), cpu::make_target({}));
  const auto stores_into = [&](const Tensor& destination) {
    Bindings bindings = model.bindings(inputs);
    const Tensors results = plan->run(inputs, bindings, {.destinations = {destination}});
    EXPECT_TRUE(is_close(results, Model(recipe).run_ref(inputs)));
    return results[0].data() == destination.data();
  };
  EXPECT_TRUE(stores_into(Tensor(DType::F32, {3, 5})));
  EXPECT_FALSE(stores_into(Tensor(DType::F32, {3, 4})));
  EXPECT_FALSE(stores_into(Tensor(DType::F16, {3, 5})));
  EXPECT_FALSE(stores_into(Tensor()));
}

TEST(Frame, ThreadsRunOnePlanAtDifferentSizesAndGetTheSameBits) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.transpose(m.input({1, "h", "w", 8}), {0, 3, 1, 2});
    const Value y = m.conv(x, m.weights({64, 8, 1, 1}), square_window(1), 1);
    return Values{m.conv(y, m.weights({32, 64, 1, 1}), square_window(1), 1)};
  };
  const Compiled compiled(recipe, on_cpu({.threads = 2}));
  const Compiled alone(recipe, on_cpu({.threads = 1}));
  const Model model(recipe);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int64_t size = 20; size < 24; ++size) {
    threads.emplace_back([&, inputs = model.random_inputs({{"h", size}, {"w", size}})] {
      const Tensor expected = alone.run(inputs)[0];
      for (int i = 0; i < 20; ++i) EXPECT_TRUE(same_bits(compiled.run(inputs)[0], expected));
    });
  }
}

}  // namespace
}  // namespace kiln::testing
