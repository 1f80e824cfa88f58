#include "ops/indexing.h"
#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

const std::vector<SymbolValues> kSizes = {{{"a", 1}, {"b", 1}, {"c", 1}},
                                          {{"a", 3}, {"b", 5}, {"c", 37}},
                                          {{"a", 9}, {"b", 70}, {"c", 64}}};

TEST(LoopKernel, BroadcastsOperands) {
  expect_like_ref(
      [](Model& m) {
        const Value x = m.input({"a", "b", "c"});
        const Value row = m.input({"a", 1, 1});
        const Value sum = m.pointwise(Fn::Add, {x, m.input({"b", 1})});
        return Values{m.pointwise(Fn::Mul, {sum, m.pointwise(Fn::Tanh, {row})}), sum};
      },
      kSizes);
}

TEST(LoopKernel, CopiesInEveryOrder) {
  for (const Axes& order : {Axes{0, 2, 1}, Axes{2, 1, 0}, Axes{1, 0, 2}}) {
    expect_like_ref(
        [&](Model& m) {
          const Value any_size = m.transpose(m.input({"a", "b", "c"}), order);
          return Values{any_size, m.transpose(m.input({70, 3, 2}, DType::U8), order)};
        },
        kSizes);
  }
}

TEST(LoopKernel, ReducesOverAnyAxes) {
  for (const Axes& axes : {Axes{2}, Axes{1}, Axes{0, 1}, Axes{0, 2}, Axes{0, 1, 2}}) {
    expect_like_ref(
        [&](Model& m) {
          const Value x = m.input({"a", "b", "c"});
          const Value fixed = m.input({5, 3, 75}, DType::I32);
          return Values{m.reduce(Reduction::Sum, x, axes), m.reduce(Reduction::Min, x, axes),
                        m.reduce(Reduction::Product, fixed, axes)};
        },
        kSizes, 1e-4);
  }
}

TEST(LoopKernel, ReductionOverNothingGivesItsIdentity) {
  expect_like_ref([](Model& m) {
    const Value x = m.input({3, 0, 9});
    return Values{m.reduce(Reduction::Sum, x, {1}), m.reduce(Reduction::Max, x, {1, 2}),
                  m.reduce(Reduction::Max, x, {2})};
  });
}

TEST(LoopKernel, LongSumsDoNotDrift) {
  for (const Target& target : full_precision_targets()) {
    SCOPED_TRACE(target.name);
    const Compiled compiled(
        [](Model& m) {
          const Value x = m.input({"n", 9});
          return Values{m.reduce(Reduction::Sum, x, {0}), m.reduce(Reduction::Sum, x, {0, 1})};
        },
        target);
    const Tensors sums =
        compiled.run({Tensor::from_doubles(DType::F32, {200'000, 9}, std::vector(1'800'000, 0.1))});
    EXPECT_FLOAT_EQ(sums[0].data<float>()[8], 20'000);
    EXPECT_FLOAT_EQ(sums[1].data<float>()[0], 180'000);
  }
}

TEST(LoopKernel, LongSumsKeepInfinities) {
  std::vector<double> values(size_t{3} * 5000, 1);
  values[7] = values[5007] = INFINITY;
  values[9000] = -INFINITY;
  expect_like_ref_on(
      [](Model& m) { return Values{m.reduce(Reduction::Sum, m.input({3, "n"}), {1})}; },
      {Tensor::from_doubles(DType::F32, {3, 5000}, values)});
}

TEST(LoopKernel, LanesPastTheEndStayOutOfASumOfQuotients) {
  for (const int64_t terms : {9, 10, 19}) {
    expect_like_ref([&](Model& m) {
      const auto sum = [&](const std::vector<InputSize>& sizes) {
        const Value x = m.input(sizes);
        return m.reduce(Reduction::Sum, m.pointwise(Fn::Div, {x, m.input(sizes)}), {1});
      };
      return Values{sum({3, terms}), sum({3, terms, 2})};
    });
  }
}

TEST(LoopKernel, ReducesBools) {
  expect_like_ref([](Model& m) {
    const Value x = m.input({21, 2}, DType::Bool);
    return Values{m.reduce(Reduction::Min, x, {1}), m.reduce(Reduction::Max, x, {0})};
  });
}

TEST(LoopKernel, MaximumKeepsNanInAnyLane) {
  std::vector<double> values(size_t{20} * 19, 1);
  for (size_t row = 0; row < 19; ++row) values[row * 19 + row] = NAN;
  expect_like_ref_on(
      [](Model& m) { return Values{m.reduce(Reduction::Max, m.input({20, 19}), {1})}; },
      {Tensor::from_doubles(DType::F32, {20, 19}, values)});
}

TEST(LoopKernel, SoftmaxIsOneKernelOnAnyAxis) {
  for (const Axes& axes : {Axes{2}, Axes{1}, Axes{0, 2}}) {
    const Recipe recipe = [&](Model& m) {
      return Values{softmax(m, m.input({"a", "b", "c"}), axes)};
    };
    expect_like_ref(recipe, kSizes);
    EXPECT_EQ(Compiled(recipe).steps(kSizes[1]), "reduce, sub, exp, reduce, div, mul");
  }
  expect_like_ref([](Model& m) { return Values{softmax(m, m.input({100, 2}), {1})}; });
}

TEST(LoopKernel, LayerNormIsOneKernelThatCanAlsoReturnItsMean) {
  const Recipe recipe = [](Model& m) {
    const auto mean = [&](Value x) {
      return m.pointwise(Fn::Mul,
                         {m.reduce(Reduction::Sum, x, {1}), m.scalar(DType::F32, 1.0 / 45)});
    };
    const Value x = m.input({"b", 45});
    const Value centre = mean(x);
    const Value d = m.pointwise(Fn::Sub, {x, centre});
    const Value spread = m.pointwise(Fn::Sqrt, {mean(m.pointwise(Fn::Mul, {d, d}))});
    return Values{m.pointwise(Fn::Mul, {m.pointwise(Fn::Div, {d, spread}), m.weights({45})}),
                  centre};
  };
  expect_like_ref(recipe, kSizes);
  EXPECT_EQ(Compiled(recipe).steps(kSizes[1]).find('|'), std::string::npos);
}

TEST(LoopKernel, GathersRowsAndElements) {
  expect_like_ref(
      [](Model& m) {
        const Value table = m.input({101, 101});
        const Value rows = m.input({"b", 1}, DType::I64);
        const Value columns = m.input({1, "c"}, DType::I32);
        return Values{m.pointwise(Fn::Neg, {m.gather(table, {0}, {rows})}),
                      m.gather(table, {1}, {columns}), m.gather(table, {0, 1}, {rows, columns})};
      },
      kSizes);
}

TEST(LoopKernel, IndexOutOfRangeFailsOnlyThatRun) {
  for (const Target& target : full_precision_targets()) {
    SCOPED_TRACE(target.name);
    const Compiled compiled(
        [](Model& m) {
          const Value data = m.input({3});
          return Values{m.gather(data, {0}, {m.input({2}, DType::I64)})};
        },
        target);
    const auto run = [&](int64_t index) {
      return compiled.run({Tensor::from_doubles(DType::F32, {3}, {7, 8, 9}),
                           Tensor::from_integers(DType::I64, {2}, {0, index})});
    };
    EXPECT_THROW(run(3), Error);
    EXPECT_THROW(run(-4), Error);
    EXPECT_EQ(run(-1)[0].doubles(), (std::vector<double>{7, 9}));
  }
}

TEST(LoopKernel, ResizesThroughTables) {
  for (const int64_t taps : {1, 2, 6}) {
    expect_like_ref([&](Model& m) {
      Values inputs{m.input({2, 9, 7, 7})};
      for (const int64_t size : {10, 5}) {
        std::vector<int64_t> positions(size * taps);
        for (size_t i = 0; i < positions.size(); ++i)
          positions[i] = static_cast<int64_t>(i * 3 % 7);
        inputs.push_back(m.constant(Tensor::from_integers(DType::I32, {size, taps}, positions)));
        if (taps > 1) inputs.push_back(m.weights({size, taps}));
      }
      return Values{m.add(Resize{{2, 3}, taps > 1}, inputs)};
    });
  }
}

TEST(LoopKernel, CountsAndWritesSizes) {
  expect_like_ref(
      [](Model& m) {
        const Value x = m.input({"b", "c"}, DType::I64);
        const Value backwards = m.slice(m.iota(x.dim(1)), 0, x.dim(1) - 1, x.dim(1), -1);
        return Values{m.pointwise(Fn::Add, {x, backwards}), m.iota(x.dim(0)),
                      m.from_dims({x.dim(0) * 2, 7}, DType::F32)};
      },
      kSizes);
}

}  // namespace
}  // namespace kiln::testing
