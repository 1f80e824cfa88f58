#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

TEST(Frame, StoresStraightIntoADestinationThatFits) {
  const Recipe recipe = [](Model& m) { return Values{m.pointwise(Fn::Neg, {m.input({3, 5})})}; };
  Model model(recipe);
  const Tensors inputs = model.random_inputs();
  cpu::fuse(model.graph());
  const auto plan = cpu::compile(model.take_graph(), {});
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

}  // namespace
}  // namespace kiln::testing
