#include "targets/cpu/aarch64.h"
#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

const std::vector<double> kEdges = {0,     -0.0,  1,        -1,        0.5, -2.5,  3.5,
                                    1e-20, 7,     64,       -31,       255, 65520, -1e10,
                                    3e38,  -3e38, INFINITY, -INFINITY, NAN};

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

Tensors on_host(const Recipe& recipe, const Tensors& inputs) {
  return Compiled(recipe).run(inputs);
}
Tensors on_aarch64(const Recipe& recipe, const Tensors& inputs) {
  return run_on_aarch64(recipe, inputs).value();
}

// Unlike is_close(), it holds each element to its own magnitude.
void expect_each_close(const Recipe& recipe, const Tensors& inputs, double tolerance,
                       decltype(on_host) run = on_host) {
  const Tensors expected = Model(recipe).run_ref(inputs);
  const Tensors actual = run(recipe, inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::vector<double> got = actual[i].doubles();
    const std::vector<double> wanted = expected[i].doubles();
    for (size_t j = 0; j < got.size(); ++j) {
      if (got[j] == wanted[j] || (std::isnan(got[j]) && std::isnan(wanted[j]))) continue;
      constexpr double kFlushed = 2e-38;
      ASSERT_TRUE(std::isfinite(wanted[j]) &&
                  std::abs(got[j] - wanted[j]) <= tolerance * std::abs(wanted[j]) + kFlushed)
          << "result " << i << " at " << inputs[0].doubles()[j] << " is " << got[j] << ", not "
          << wanted[j];
    }
    if (!is_float(expected[i].dtype())) EXPECT_TRUE(same_bits(actual[i], expected[i]));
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
  expect_each_close(recipe, pairs_of_edges(dtype), dtype == DType::F32 ? 5e-7 : 1e-15);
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
    expect_each_close(recipe, {Tensor::from_doubles(from, {std::ssize(kEdges)}, kEdges)}, 0);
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
  expect_each_close(recipe, {halves}, 0);
}

TEST(Elementwise, InlineFunctionsAreAccurateOverTheirRange) {
  std::vector<double> values;
  for (int i = -90'000; i <= 90'000; i += 3) values.push_back(i * 1e-3);
  for (int i = -3700; i <= 3800; ++i) values.push_back(std::pow(10, i * 1e-2));
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({"n"});
    Values results;
    for (const Fn fn : {Fn::Exp, Fn::Log, Fn::Tanh, Fn::Erf, Fn::Sigmoid}) {
      results.push_back(m.pointwise(fn, {x}));
    }
    return results;
  };
  values.insert(values.end(), kEdges.begin(), kEdges.end());
  const Tensors inputs{Tensor::from_doubles(DType::F32, {std::ssize(values)}, values)};
  expect_each_close(recipe, inputs, 5e-7);
  expect_each_close(recipe, inputs, 5e-7, on_aarch64);
}

}  // namespace
}  // namespace kiln::testing
