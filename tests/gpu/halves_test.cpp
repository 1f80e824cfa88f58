// With precision f16, only what a product or a window reads is stored in 16 bits.
#include "gpu/harness.h"

namespace kiln::testing {
namespace {

// The element types of the buffers that each launch touches, in alphabetical order.
std::vector<std::string> types_touched(const Recipe& recipe, bool uses_halves) {
  std::vector<std::string> found;
  for (const Launch& launch : launches_of(lowered(recipe, {.uses_halves = uses_halves}))) {
    std::vector<std::string_view> names;
    for (const Argument& argument : launch.arguments) {
      if (argument.buffer) names.push_back(name(argument.buffer->type.dtype));
    }
    std::ranges::sort(names);
    found.push_back(join(names, std::identity(), " "));
  }
  return found;
}

using Strings = std::vector<std::string>;

Values two_layers(Model& m) {
  const Value hidden = m.matmul(m.input({8, 16}), m.weights({16, 32}));
  const Value y = m.matmul(m.pointwise(Fn::Add, {hidden, m.weights({32})}), m.weights({32, 8}));
  return {softmax(m, y, {1})};
}

TEST(Halves, HoldWeightsAndOperandsButNoInputBiasOrResult) {
  EXPECT_EQ(types_touched(two_layers, true),
            (Strings{"f16 f16 f32 f32", "f16 f16 f32", "f32 f32"}));
  EXPECT_EQ(types_touched(two_layers, false),
            (Strings{"f32 f32 f32 f32", "f32 f32 f32", "f32 f32"}));
}

TEST(Halves, PassFromLayerToLayer) { expect_like_ref(two_layers); }

TEST(Halves, HoldNoOtherType) {
  for (const DType dtype : {DType::F64, DType::I32}) {
    const Recipe recipe = [&](Model& m) {
      const Value x = m.pointwise(Fn::Neg, {m.input({8, 8}, dtype)});
      return Values{m.matmul(x, m.weights({8, 8}, dtype))};
    };
    EXPECT_EQ(types_touched(recipe, true), types_touched(recipe, false));
  }
}

TEST(Halves, HoldNoBiasOfAttention) {
  const Recipe recipe = [](Model& m) {
    const Value x = computed(m, {8, 4});
    const Value bias = computed(m, {8, 8});
    const Value scores = m.pointwise(Fn::Add, {m.matmul(x, m.transpose(x, {1, 0})), bias});
    return Values{m.matmul(softmax(m, scores, {1}), x)};
  };
  EXPECT_EQ(types_touched(recipe, true), (Strings{"f16 f32", "f32 f32", "f16 f32 f32"}));
}

// Neither 4099 nor 4099 * 64 is a half.
TEST(Halves, AreSummedInFullPrecision) {
  const Recipe recipe = [](Model& m) {
    return Values{m.matmul(computed(m, {1, 4099}), filled(m, {4099, 8}, 64))};
  };
  const Tensor ones = Tensor::from_doubles(DType::F32, {1, 4099}, std::vector(4099, 1.0));
  for (const Target& target : every_target()) {
    EXPECT_EQ(Compiled(recipe, target).run({ones})[0].doubles(), std::vector(8, -4099.0 * 64));
  }
}

// Keypoint detectors find peaks so. The pool must see the very numbers that it is compared with.
TEST(Halves, LeaveAPeakEqualToItsPool) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({1, 8, 2, 2});
    const Value highest = m.pool(Reduction::Max, x, square_window(3, 1, 1));
    return Values{m.cast(m.pointwise(Fn::Equal, {x, highest}), DType::I32)};
  };
  expect_like_ref(recipe);
}

// A value that a product reads may also be padded, returned, or read by any other step.
TEST(Halves, ReachEveryKindOfReader) {
  expect_like_ref([](Model& m) {
    const Value x = computed(m, {6, 5});
    const Value padded = m.pad(x, {0, 1}, {0, 2}, m.scalar(DType::F32, 0.5));
    const Value summed = m.add(Scan{Reduction::Sum, 0}, {x});
    const Value rows = m.constant(Tensor::from_integers(DType::I64, {2, 1}, {4, -5}));
    const Value updated =
        m.add(Scatter{{0}, Reduction::Sum}, {summed, m.gather(x, {0}, {rows}), rows});
    return Values{m.matmul(m.concat({padded, updated}, 1), m.weights({13, 4})), x,
                  m.add(Scan{Reduction::Sum, 1, true}, {x})};
  });
}

}  // namespace
}  // namespace kiln::testing
