#include <bit>
#include <numbers>
#include <random>

#include "targets/cpu/aarch64.h"
#include "targets/cpu/harness.h"

// The oracle is `ref`, which calls the C library's functions for doubles.
namespace kiln::testing {
namespace {

using Numbers = std::vector<float>;
using Pairs = std::vector<std::pair<float, float>>;

constexpr double kTolerance = 5e-7;
constexpr float kLargest = std::numeric_limits<float>::max();

// Each of these with both signs, and with its neighbours.
Numbers around(const std::vector<double>& centres, int steps) {
  Numbers numbers;
  for (const double centre : centres) {
    const int bits = std::bit_cast<int>(static_cast<float>(centre));
    for (int near = std::max(bits - steps, 0); near <= bits + steps; ++near) {
      numbers.insert(numbers.end(), {std::bit_cast<float>(near), -std::bit_cast<float>(near)});
    }
  }
  return numbers;
}

// Where a function or its formula changes: domains, overflows, and the ends of reduced ranges.
Numbers edges(int steps) {
  return around({0,      0x1p-126, 0x1p-25, 0.2928932, 0.3465736, 0.4142136, 0.5,     1,
                 2,      3,        17.33,   20,        88.72284,  89.41599,  89.5,    0x1p23,
                 0x1p24, 0x1p28,   0x1p30,  0x1p64,    0x1p127,   kLargest,  INFINITY},
                steps);
}

Numbers whole_domain() {
  Numbers numbers = edges(40);
  for (int64_t bits = 0; bits >> 32 == 0; bits += 65'521) {
    numbers.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (int i = -20'000; i <= 20'000; ++i) numbers.push_back(static_cast<float>(i) * 1.0001e-4F);
  for (int i = -10'000; i <= 10'000; ++i) numbers.push_back(static_cast<float>(i) * 0.0091F);
  return numbers;
}

Pairs all_pairs(const Numbers& firsts, const Numbers& seconds) {
  Pairs pairs;
  for (const float first : firsts) {
    for (const float second : seconds) pairs.emplace_back(first, second);
  }
  return pairs;
}

// Every pair of edges, then any bits, and then magnitudes that are not far apart.
Pairs whole_plane() {
  Pairs pairs = all_pairs(edges(1), edges(1));
  std::mt19937 engine(1);
  const auto any = [&] { return std::bit_cast<float>(static_cast<uint32_t>(engine())); };
  for (int i = 0; i < 20'000; ++i) {
    const float x = any();
    pairs.emplace_back(x, any());
    pairs.emplace_back(x, x * std::exp2(std::uniform_real_distribution<float>(-32, 4)(engine)));
  }
  return pairs;
}

Tensor tensor_of(const Numbers& numbers) {
  Tensor tensor(DType::F32, {std::ssize(numbers)});
  std::ranges::copy(numbers, tensor.mutable_data<float>());
  return tensor;
}

Tensors tensors_of(const Pairs& pairs) {
  Numbers firsts;
  Numbers seconds;
  for (const auto& [first, second] : pairs) {
    firsts.push_back(first);
    seconds.push_back(second);
  }
  return {tensor_of(firsts), tensor_of(seconds)};
}

Recipe function_of(Fn fn, size_t operands) {
  return [=](Model& m) {
    Values inputs;
    while (inputs.size() < operands) inputs.push_back(m.input({"n"}));
    return Values{m.pointwise(fn, inputs)};
  };
}

void expect_results(const Tensors& actual, const Example& example, double tolerance) {
  expect_each_close(actual, example, tolerance);
  for (int64_t i = 0; i < actual[0].count(); ++i) {
    const float wanted = example.expected[0].data<float>()[i];
    if (std::isnan(wanted) || std::signbit(actual[0].data<float>()[i]) == std::signbit(wanted)) {
      continue;
    }
    FAIL() << "the sign is wrong at " << example.inputs[0].data<float>()[i];
  }
}

Example example_of(const Recipe& recipe, const Tensors& inputs) {
  return {inputs, Model(recipe).run_ref(inputs)};
}

// AArch64 runs without a C library, so it takes only inputs that need none.
void expect_accurate(Fn fn, const Tensors& inputs, const Tensors& for_aarch64,
                     double tolerance = kTolerance) {
  SCOPED_TRACE(std::string(name(fn)));
  const Recipe recipe = function_of(fn, inputs.size());
  const Example example = example_of(recipe, inputs);
  for (const Target& target : every_target()) {
    SCOPED_TRACE(target.name);
    expect_results(Compiled(recipe, target).run(inputs), example, tolerance);
  }
  SCOPED_TRACE("AArch64");
  expect_results(run_on_aarch64(recipe, for_aarch64), example_of(recipe, for_aarch64), tolerance);
}

void expect_accurate(Fn fn, const Tensors& inputs, double tolerance = kTolerance) {
  expect_accurate(fn, inputs, inputs, tolerance);
}

void expect_accurate_everywhere(const std::vector<Fn>& functions) {
  const Tensors inputs{tensor_of(whole_domain())};
  for (const Fn fn : functions) expect_accurate(fn, inputs);
}

TEST(Math, Exponentials) {
  expect_accurate_everywhere({Fn::Exp, Fn::Expm1, Fn::Sigmoid, Fn::Sinh, Fn::Cosh});
}

TEST(Math, SaturatingFunctions) { expect_accurate_everywhere({Fn::Tanh, Fn::Erf}); }

TEST(Math, Logarithms) {
  expect_accurate_everywhere({Fn::Log, Fn::Log1p, Fn::Asinh, Fn::Acosh, Fn::Atanh});
}

TEST(Math, InverseTrigonometricFunctions) {
  expect_accurate_everywhere({Fn::Asin, Fn::Acos, Fn::Atan});
  expect_accurate(Fn::Atan2, tensors_of(whole_plane()));
}

// Of all f32 in the reduced range, those that are nearest to a multiple of pi / 2.
Numbers hardest_to_reduce() {
  std::vector<double> centres;
  for (int quarters = 1; quarters < 0x1p25 / std::numbers::pi; ++quarters) {
    const double angle = quarters * (std::numbers::pi / 2);
    if (std::abs(static_cast<float>(angle) - angle) < 1e-5) centres.push_back(angle);
  }
  return around(centres, 1);
}

TEST(Math, TrigonometricFunctions) {
  Numbers numbers = whole_domain();
  std::ranges::copy(hardest_to_reduce(), std::back_inserter(numbers));
  const Tensor all = tensor_of(numbers);
  std::erase_if(numbers, [](float x) { return std::abs(x) > 0x1p24; });
  for (const Fn fn : {Fn::Sin, Fn::Cos, Fn::Tan}) expect_accurate(fn, {all}, {tensor_of(numbers)});
}

// An arc cosine, or the root of 1 - x^2, may come next.
TEST(Math, SinesReachOneAndNeverPassIt) {
  const Tensors peaks{tensor_of(around({0, 1e-4, std::numbers::pi / 2, std::numbers::pi}, 3000))};
  for (const Target& target : every_target()) {
    for (const Fn fn : {Fn::Sin, Fn::Cos}) {
      const auto results = Compiled(function_of(fn, 1), target).run(peaks)[0].doubles();
      EXPECT_EQ(std::ranges::min(results), -1) << name(fn) << " on " << target.name;
      EXPECT_EQ(std::ranges::max(results), 1) << name(fn) << " on " << target.name;
    }
  }
}

TEST(Math, ZerosAndDenormalsAreExact) {
  const Tensors tiny{tensor_of(around({0, 0x1p-127, 0x1p-126}, 9))};
  for (const Fn fn : {Fn::Expm1, Fn::Log1p, Fn::Sin, Fn::Cos, Fn::Tan, Fn::Asin, Fn::Acos, Fn::Atan,
                      Fn::Sinh, Fn::Cosh, Fn::Asinh, Fn::Atanh}) {
    expect_accurate(fn, tiny, 0);
  }
}

TEST(Math, ARareLaneLeavesItsNeighboursAlone) {
  const Tensor usual = random_tensor(DType::F32, {4096}, 1);
  Numbers mixed(usual.data<float>(), usual.data<float>() + usual.count());
  for (size_t i = 0; i < mixed.size(); i += 3) mixed[i] = 1e30F;
  const Compiled tangent(function_of(Fn::Tan, 1));
  const std::vector<double> alone = tangent.run({usual})[0].doubles();
  const std::vector<double> beside = tangent.run({tensor_of(mixed)})[0].doubles();
  for (size_t i = 0; i < mixed.size(); ++i) {
    ASSERT_EQ(beside[i], i % 3 == 0 ? static_cast<float>(std::tan(double{1e30F})) : alone[i]);
  }
}

TEST(Math, RemaindersAreExact) {
  Pairs pairs = whole_plane();
  for (int i = 1; i < 5000; ++i) {
    const float divisor = static_cast<float>(i) * 0.013F;
    for (const float multiple : around({divisor * std::floor(std::pow(1.004, i))}, 1)) {
      pairs.emplace_back(multiple, divisor);
    }
  }
  const Tensors all = tensors_of(pairs);
  std::erase_if(pairs, [](auto pair) { return std::abs(pair.first / pair.second) >= 0x1p28; });
  expect_accurate(Fn::Rem, all, tensors_of(pairs), 0);
}

TEST(Math, Powers) {
  Pairs pairs = whole_plane();
  // Exponents that take each base over the whole range of results.
  std::mt19937 engine(2);
  for (const float base : whole_domain()) {
    const float exponent =
        std::uniform_real_distribution<float>(-152, 130)(engine) / std::log2(std::abs(base));
    pairs.emplace_back(base, base < 0 ? std::round(exponent) : exponent);
  }
  expect_accurate(Fn::Pow, tensors_of(pairs));
}

TEST(Math, PowersThatAreFloatsAreExact) {
  Pairs pairs;
  for (int k = -160; k <= 140; ++k) pairs.insert(pairs.end(), {{2, k}, {-2, k}, {0.25, k / 2.0}});
  for (int base = 2; base <= 4096; ++base) {
    for (int k = 0; std::pow(base, k) <= 0x1p24; ++k) {
      pairs.insert(pairs.end(), {{base, k}, {-base / 64.0, k}, {base * base, k / 2.0}});
    }
  }
  for (const float x : edges(20)) pairs.insert(pairs.end(), {{x, 1}, {x, 0}, {1, x}});
  expect_accurate(Fn::Pow, tensors_of(pairs), 0);
}

// A scalar beside a vector, a scalar alone, and the joined vectors of a product's epilogue.
TEST(Math, FunctionsTakeAnyNumberOfLanes) {
  const Recipe recipe = [](Model& m) {
    const Value one = m.input({1, 1});
    const Value many = m.input({7, 24});
    Values results;
    for (const Fn fn : {Fn::Pow, Fn::Atan2, Fn::Rem}) {
      results.insert(results.end(), {m.pointwise(fn, {one, many}), m.pointwise(fn, {many, one}),
                                     m.pointwise(fn, {one, m.scalar(DType::F32, 3)})});
    }
    for (const Fn fn : {Fn::Sin, Fn::Expm1, Fn::Asinh, Fn::Atan, Fn::Erf, Fn::Tanh}) {
      const Value product = m.matmul(many, m.weights({24, 24}));
      results.insert(results.end(), {m.pointwise(fn, {one}), m.pointwise(fn, {product})});
    }
    return results;
  };
  expect_like_ref(recipe);
}

}  // namespace
}  // namespace kiln::testing
