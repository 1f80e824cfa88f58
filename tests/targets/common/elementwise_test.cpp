#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

const std::vector<double> kEdges = {0,        -0.0,      1,   -1,    0.5,    -2.5,  3.5,  1e-20,
                                    7,        64,        -31, 255,   65520,  -1e10, 3e38, -3e38,
                                    INFINITY, -INFINITY, NAN, 1e-38, -3e-42, -95};

// Every pair of edge values, as two vectors.
Tensors pairs_of_edges(DType dtype) {
  std::vector<double> first;
  std::vector<double> second;
  for (const double a : kEdges) {
    first.insert(first.end(), kEdges.size(), a);
    second.insert(second.end(), kEdges.begin(), kEdges.end());
  }
  return {Tensor::from_doubles(dtype, {std::ssize(first)}, first),
          Tensor::from_doubles(dtype, {std::ssize(second)}, second)};
}

void expect_each_like_ref(const Recipe& recipe, const Tensors& inputs, double tolerance) {
  const Example example{inputs, Model(recipe).run_ref(inputs)};
  for (const Target& target : full_precision_targets()) {
    SCOPED_TRACE(target.name);
    expect_each_close(Compiled(recipe, target).run(inputs), example, tolerance);
  }
}

void expect_edges_like_ref(DType dtype, const std::vector<Fn>& unary,
                           const std::vector<Fn>& binary) {
  SCOPED_TRACE(std::string(name(dtype)));
  const Recipe recipe = [&](Model& m) {
    const Value a = m.input({"n"}, dtype);
    const Value b = m.input({"n"}, dtype);
    Values results;
    for (const Fn fn : unary) results.push_back(m.pointwise(fn, {a}));
    for (const Fn fn : binary) results.push_back(m.pointwise(fn, {a, b}));
    return results;
  };
  expect_each_like_ref(recipe, pairs_of_edges(dtype), dtype == DType::F32 ? 5e-7 : 1e-15);
}

std::vector<Fn> between(Fn first, Fn last) {
  std::vector<Fn> all;
  for (int fn = static_cast<int>(first); fn <= static_cast<int>(last); ++fn) {
    all.push_back(static_cast<Fn>(fn));
  }
  return all;
}

TEST(Elementwise, FloatEdges) {
  for (const DType dtype : {DType::F32, DType::F64}) {
    expect_edges_like_ref(dtype, between(Fn::Neg, Fn::Atanh), between(Fn::Add, Fn::Max));
    expect_edges_like_ref(dtype, {}, between(Fn::Equal, Fn::LessEqual));
  }
}

TEST(Elementwise, IntegerEdgesNeverTrap) {
  for (const DType dtype : {DType::I8, DType::U16, DType::I32, DType::I64, DType::U64}) {
    expect_edges_like_ref(dtype, {Fn::Neg, Fn::Abs, Fn::Not}, between(Fn::Add, Fn::Rem));
    expect_edges_like_ref(dtype, {}, between(Fn::Min, Fn::LessEqual));
  }
  expect_edges_like_ref(DType::Bool, {Fn::Not}, between(Fn::Min, Fn::Xor));
}

TEST(Elementwise, CastsBetweenAllTypes) {
  for (const DType from : {DType::Bool, DType::I8, DType::U32, DType::I64, DType::F16, DType::BF16,
                           DType::F32, DType::F64}) {
    SCOPED_TRACE(std::string(name(from)));
    const Recipe recipe = [&](Model& m) {
      const Value x = m.input({std::ssize(kEdges)}, from);
      Values results;
      for (int to = 0; to <= static_cast<int>(DType::F64); ++to) {
        results.push_back(m.cast(x, static_cast<DType>(to)));
      }
      return results;
    };
    expect_each_like_ref(recipe, {Tensor::from_doubles(from, {std::ssize(kEdges)}, kEdges)}, 0);
  }
}

TEST(Elementwise, EveryHalfWidensAndItsNeighboursRoundAsRefDoes) {
  Tensor halves(DType::F16, {1 << 16});
  for (int bits = 0; bits < 1 << 16; ++bits) halves.mutable_data<uint16_t>()[bits] = bits;
  const Recipe recipe = [](Model& m) {
    const Value x = m.cast(m.input({1 << 16}, DType::F16), DType::F32);
    Values results{x};
    for (const double factor : {1.0, 1 + 0x1p-11, 1.3}) {
      results.push_back(
          m.cast(m.pointwise(Fn::Mul, {x, m.scalar(DType::F32, factor)}), DType::F16));
    }
    return results;
  };
  expect_each_like_ref(recipe, {halves}, 0);
}

TEST(Elementwise, StorageTypesCastAsInRef) {
  const std::vector<double> edges = {0,    -0.0, 0x1p-127, 1e-9, 0.75,  -1,    1.5,      2.5,
                                     -7.9, 15,   17,       464,  61440, -3e38, INFINITY, NAN};
  const Tensors inputs{Tensor::from_doubles(DType::F32, {std::ssize(edges)}, edges)};
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({"n"});
    Values results;
    for (int type = static_cast<int>(DType::F8E4M3FN); type <= static_cast<int>(DType::U2);
         ++type) {
      const Value small = m.cast(x, static_cast<DType>(type));
      results.insert(results.end(), {small, m.cast(small, DType::I16), m.cast(small, DType::U2)});
    }
    return results;
  };
  const Tensors wanted = Model(recipe).run_ref(inputs);
  for (const Target& target : full_precision_targets()) {
    const Tensors got = Compiled(recipe, target).run(inputs);
    for (size_t i = 0; i < wanted.size(); ++i)
      EXPECT_TRUE(same_bits(got[i], wanted[i])) << i << " on " << target.name;
  }
}

TEST(Elementwise, AProductIsRoundedBeforeItIsAdded) {
  for (const DType dtype : {DType::F32, DType::F64}) {
    const Recipe recipe = [&](Model& m) {
      const auto square = [&](Value x) { return m.pointwise(Fn::Mul, {x, x}); };
      const Value first = square(m.input({37}, dtype));
      return Values{m.pointwise(Fn::Sub, {first, square(m.input({37}, dtype))})};
    };
    const Tensor x = random_tensor(dtype, {37}, 1);
    for (const Target& target : full_precision_targets()) {
      EXPECT_EQ(Compiled(recipe, target).run({x, x})[0].doubles(), std::vector(37, 0.0))
          << target.name;
    }
  }
}

TEST(Elementwise, AnExplicitCastStillRounds) {
  for (const Target& target : full_precision_targets()) {
    SCOPED_TRACE(target.name);
    const Compiled compiled(
        [](Model& m) {
          const Value half = m.cast(m.input({2}), DType::F16);
          return Values{m.cast(m.pointwise(Fn::Neg, {half}), DType::F32)};
        },
        target);
    const Tensors results = compiled.run({Tensor::from_doubles(DType::F32, {2}, {2049, 1e5})});
    EXPECT_EQ(results[0].doubles(), (std::vector<double>{-2048, -INFINITY}));
  }
}

}  // namespace
}  // namespace kiln::testing
