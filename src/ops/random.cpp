#include "ops/random.h"

#include <array>
#include <random>

#include "base/error.h"
#include "ops/rules.h"
#include "ops/wide.h"

namespace kiln {
namespace {

std::mt19937 next_engine(const std::optional<Seed>& seed) {
  if (!seed) {
    std::random_device entropy;
    std::seed_seq words{entropy(), entropy()};
    return std::mt19937(words);
  }
  const auto key = static_cast<uint64_t>(seed->value);
  const uint64_t position = seed->stream->reserve(1);
  if (position == 0 && key >> 32 == 0) return std::mt19937(key);
  std::seed_seq words{key, key >> 32, position, position >> 32};
  return std::mt19937(words);
}

int significant_bits(DType dtype) {
  switch (dtype) {
    case DType::BF16: return 8;
    case DType::F16: return 11;
    case DType::F32: return 24;
    default: return 53;
  }
}

// The standard fixes the engine's output, but leaves that of its distributions to each library.
// With no more `bits` than its type holds, the number cannot round up to 1.
double uniform(std::mt19937& engine, int bits = 53) {
  const uint64_t high = engine() >> 5;
  const uint64_t all = high << 26 | engine() >> 6;
  const int dropped = 53 - bits;
  return static_cast<double>(static_cast<int64_t>(all >> dropped << dropped)) * 0x1p-53;
}

// Marsaglia's polar method.
std::pair<double, double> two_normals(std::mt19937& engine) {
  while (true) {
    const double x = 2 * uniform(engine) - 1;
    const double y = 2 * uniform(engine) - 1;
    const double square = x * x + y * y;
    if (square >= 1 || square == 0) continue;
    const double scale = std::sqrt(-2 * std::log(square) / square);
    return {y * scale, x * scale};
  }
}

}  // namespace

void Random::fields(Fields& f) const {
  f.add("distribution",
        std::string_view(distribution == Distribution::Uniform ? "uniform" : "normal"));
  f.add("dtype", name(type.dtype));
  f.add("shape", type.shape);
  if (seed) f.add("seed", seed->value);
}

Types Random::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 0);
  expect_not_negative(kName, "shape", type.shape);
  if (!is_float(type.dtype)) fail("{} makes floats, not {}", kName, name(type.dtype));
  return {type};
}

void Random::evaluate(Evaluation& e) const {
  Tensor& result = e.output();
  const int64_t count = result.count();
  const int bits = significant_bits(type.dtype);
  std::mt19937 engine = next_engine(seed);
  std::array<double, kChunk> values;
  static_assert(kChunk % 2 == 0);
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t length = std::min(kChunk, count - done);
    if (distribution == Distribution::Uniform) {
      for (int64_t i = 0; i < length; ++i) values[i] = uniform(engine, bits);
    } else {
      for (int64_t i = 0; i < length; i += 2)
        std::tie(values[i], values[i + 1]) = two_normals(engine);
    }
    store(values.data(), length, result, done);
  }
}

void ReserveRandom::fields(Fields& f) const { f.add("count", count); }

Types ReserveRandom::infer(const Types& inputs) const {
  expect_operands(kName, inputs, 0);
  return {{DType::U64, {}}};
}

void ReserveRandom::evaluate(Evaluation& e) const {
  *e.output().mutable_data<uint64_t>() = stream->reserve(e.size(count));
}

}  // namespace kiln
