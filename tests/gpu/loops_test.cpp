// Reductions, windows and pointwise kernels, in each way that their threads can share the work.
#include "gpu/harness.h"

namespace kiln::testing {
namespace {

struct RowsCase {
  const char* name;
  InputSizes input;
  Axes axes;
};

const std::vector<SymbolValues> kSizes = {{{"n", 1500}}, {{"n", 2}}, {{"n", 1}}, {{"n", 37}}};

class ReductionKernel : public ::testing::TestWithParam<RowsCase> {};

// Two passes and a store along the row, with a constant and a result for each row.
TEST_P(ReductionKernel, MatchesRef) {
  const Recipe recipe = [](Model& m) {
    const Value x = shortened_input(m, GetParam().input);
    const Value top = m.reduce(Reduction::Max, x, GetParam().axes);
    const Value shifted = m.pointwise(Fn::Sub, {x, top});
    const Value sum = m.reduce(Reduction::Sum, shifted, GetParam().axes);
    const Dim& last = x.shape().back();
    const Value scale = m.weights({last.is_constant() ? last.constant() : 1});
    return Values{m.pointwise(Fn::Mul, {m.pointwise(Fn::Mul, {shifted, sum}), scale}), sum, top};
  };
  EXPECT_EQ(launches_of(lowered(recipe)).size(), 1);
  expect_on(every_device(kManyMultiprocessors), recipe, random_examples(recipe, kSizes));
}

INSTANTIATE_TEST_SUITE_P(Teams, ReductionKernel,
                         ::testing::ValuesIn(std::vector<RowsCase>{
                             {"OneThread", {300, 4}, {1}},
                             {"PartOfAWarp", {45, 7}, {1}},
                             {"OneWarp", {6, 128}, {1}},
                             {"SeveralWarps", {3, 1000}, {1}},
                             {"OddRowInRegisters", {3, 1001}, {1}},
                             {"RowBeyondRegisters", {2, 40004}, {1}},
                             {"RowOfAnyLength", {5, "n"}, {1}},
                             {"AnyNumberOfRows", {"n", 96}, {1}},
                             {"ScatteredRow", {5, 3, 24}, {0, 2}},
                             {"Everything", {"n", 6}, {0, 1}},
                             {"ShortColumns", {3, 1000}, {0}},
                             {"Columns", {2, 49, 40}, {1}},
                             {"OddColumns", {2, 49, 21}, {1}},
                             {"LongColumns", {3000, 12}, {0}},
                             {"ColumnsOfAnyLength", {"n", 20}, {0}},
                             {"AnyNumberOfColumns", {30, "n"}, {0}},
                         }),
                         [](const auto& info) { return info.param.name; });

TEST(ReductionKernel, SharesTotalsOfEveryWidth) {
  for (const DType dtype : {DType::U8, DType::I16, DType::I64, DType::U64, DType::F64}) {
    expect_like_ref(
        [&](Model& m) {
          const Value x = m.input({3, 600}, dtype);
          return Values{m.reduce(Reduction::Sum, x, {1}), m.reduce(Reduction::Min, x, {1})};
        },
        {{}}, 1e-12);
  }
}

struct WindowCase {
  const char* name;
  InputSizes input;
  Window window;
};

class WindowKernel : public ::testing::TestWithParam<WindowCase> {};

Recipe depthwise_and_pool(const WindowCase& c) {
  return [=](Model& m) {
    const int64_t channels = *c.input[1].number;
    const Value x = m.input(c.input);
    const Value filters = m.weights({channels, 1, c.window.size[0], c.window.size[1]});
    const Value y = m.conv(x, filters, c.window, channels);
    return Values{m.pointwise(Fn::Add, {y, m.weights({channels, 1, 1})}),
                  m.pool(Reduction::Max, x, c.window)};
  };
}

TEST_P(WindowKernel, MatchesRefInStrips) {
  const Recipe recipe = depthwise_and_pool(GetParam());
  const auto groups = [&](int multiprocessors) {
    for (const Launch& launch :
         launches_of(lowered(recipe, {{.multiprocessors = multiprocessors}}))) {
      if (has(launch.description, "depthwise")) return typical(launch.items);
    }
    return int64_t{0};
  };
  ASSERT_LT(groups(kOneMultiprocessor), groups(kManyMultiprocessors));
  expect_on(every_device(kOneMultiprocessor), recipe,
            random_examples(recipe, {{{"w", 30}}, {{"w", 3}}, {{"w", 9}}}));
}

INSTANTIATE_TEST_SUITE_P(Shapes, WindowKernel,
                         ::testing::ValuesIn(std::vector<WindowCase>{
                             {"OfFour", {1, 32, 24, 23}, square_window(3, 1, 1)},
                             {"OfTwo", {1, 32, 17, 17}, square_window(5, 1, 2)},
                             {"Strided", {2, 18, 33, 38}, square_window(3, 2, 1)},
                             {"Unpadded", {1, 9, 30, 27}, square_window(3)},
                             {"SevenWide", {1, 16, 30, 37}, square_window(7, 1, 3)},
                             {"PlanarAnyWidth", {1, 3, 20, "w"}, square_window(3, 1, 1)},
                         }),
                         [](const auto& info) { return info.param.name; });

TEST(PointwiseKernel, TakesEightNarrowElementsAtOnce) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({40, 128});
    const Value flipped = m.transpose(m.input({128, 40}, DType::U8), {1, 0});
    const Value y = m.pointwise(Fn::Add, {x, m.cast(flipped, DType::F32)});
    return Values{m.cast(y, DType::F16), y, m.cast(y, DType::F64), m.pointwise(Fn::Less, {x, y})};
  };
  expect_on(every_device(kOneMultiprocessor), recipe, random_examples(recipe, {{}}));
}

// Parts of a buffer that start where wide accesses cannot.
TEST(PointwiseKernel, ReadsAndWritesAtAnyOffset) {
  expect_like_ref([](Model& m) {
    const Value x = m.input({6, 24});
    Values parts;
    for (const int64_t start : {0, 1, 2}) {
      parts.push_back(m.pointwise(Fn::Neg, {m.slice(x, 1, start, 8)}));
      parts.push_back(m.slice(x, 1, 0, 1));
    }
    parts.push_back(parts.back());
    return Values{m.concat(parts, 1)};
  });
}

}  // namespace
}  // namespace kiln::testing
