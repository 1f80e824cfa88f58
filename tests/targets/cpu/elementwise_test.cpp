#include <numeric>

#include "targets/cpu/aarch64.h"
#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

TEST(Elementwise, InlineFunctionsAreAccurateOverTheirRange) {
  std::vector<double> values;
  for (int i = -120'000; i <= 90'000; i += 3) values.push_back(i * 1e-3);
  for (int i = -4500; i <= 3800; ++i) values.push_back(std::pow(10, i * 1e-2));
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({"n"});
    Values results;
    for (const Fn fn : {Fn::Exp, Fn::Log, Fn::Tanh, Fn::Erf, Fn::Sigmoid}) {
      results.push_back(m.pointwise(fn, {x}));
    }
    return results;
  };
  values.insert(values.end(), {0, -0.0, 1e-20, 255, -175.3, -176, 65520, -1e10, 3e38, -3e38,
                               INFINITY, -INFINITY, NAN});
  const Tensors inputs{Tensor::from_doubles(DType::F32, {std::ssize(values)}, values)};
  const Example example{inputs, Model(recipe).run_ref(inputs)};
  expect_each_close(Compiled(recipe).run(inputs), example, 5e-7);
  expect_each_close(run_on_aarch64(recipe, inputs), example, 5e-7);
}

// Whether or not the processor converts it, and for a signalling NaN too.
TEST(Elementwise, AStoredHalfKeepsItsBitsOrRoundsToEven) {
  constexpr int kCount = 1 << 16;
  Tensor halves(DType::F16, {kCount});
  std::iota(halves.mutable_data<uint16_t>(), halves.mutable_data<uint16_t>() + kCount, 0);
  std::vector<double> ties = halves.doubles();
  for (int i = 0; i + 1 < kCount; ++i) ties[i] = (ties[i] + ties[i + 1]) / 2;
  ties[0x7bff] = 65520;  // between the largest and infinity
  const Tensors inputs{Tensor::from_doubles(DType::F32, {kCount}, ties), halves,
                       Tensor::from_doubles(DType::Bool, {kCount}, std::vector(kCount, 1.0))};
  const Recipe recipe = [](Model& m) {
    const Value rounded = m.cast(m.input({"n"}), DType::F16);
    const Value kept = m.input({"n"}, DType::F16);
    return Values{rounded, m.pointwise(Fn::Select, {m.input({"n"}, DType::Bool), kept, rounded})};
  };
  const Example example{inputs, Model(recipe).run_ref(inputs)};
  const auto check = [&](const Tensors& results) {
    expect_each_close(results, example, 0);
    EXPECT_TRUE(same_bits(results[1], halves));
  };
  for (const Target& target : every_target()) check(Compiled(recipe, target).run(inputs));
  check(run_on_aarch64(recipe, inputs));
}

}  // namespace
}  // namespace kiln::testing
