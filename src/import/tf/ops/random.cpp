#include "compose/random.h"

#include "compose/philox.h"
#include "compose/shapes.h"
#include "import/tf/lower.h"
#include "import/tf/registry.h"

// Uniform, integer and normal draws are TensorFlow's own numbers. Truncated normals and classes
// have its distribution, but other values.
namespace kiln::tf {
namespace {

// Where an operator draws from, and the index of its first input after those that say so.
struct Source {
  Philox stream;
  size_t next_input;
};

// Finds the source of an operator whose own leading inputs end at `first`, and whose result has
// `shape`.
using Seeding = Source (*)(const Node&, Builder&, size_t first, const Shape& shape);

// How far each element of a draw advances TensorFlow's counter.
constexpr int kBlocksPerElement = 256;

Source from_attributes(const Node& node, Builder& b, size_t first, const Shape& shape) {
  const int64_t seed = node.integer("seed", 0);
  const int64_t seed2 = node.integer("seed2", 0);
  if (seed == 0 && seed2 == 0) return {Philox::from_entropy(b), first};
  const auto word = [&](int64_t bits) {
    Tensor scalar(DType::I64, {});
    *scalar.mutable_data<int64_t>() = bits;
    return Expr(b, b.constant(scalar)).cast(DType::U64);
  };
  require_non_negative(b, "shape", shape);
  const ReserveRandom reserve{node.scope().streams().of(node.proto().name), element_count(shape)};
  const Expr position(b, b.add(reserve, {}));
  return {{word(seed), position * kBlocksPerElement, word(seed2)}, first};
}

Expr element(Builder& b, Value vector, int index) {
  if (vector.rank() != 1)
    fail("a seed, key or counter must be a vector, but has shape {}", to_string(vector.shape()));
  return Expr(b, b.slice(vector, 0, index, 1)).reshape({}).cast(DType::U64);
}

Source from_seed(const Node& node, Builder& b, size_t first, const Shape& /*shape*/) {
  const Value seed = node.input(first);
  require_shape(b, "the seed", seed, {2});
  return {Philox::from_scrambled(element(b, seed, 0), element(b, seed, 1)), first + 1};
}

constexpr int64_t kPhilox = 1;
constexpr int64_t kAnyAlgorithm = 3;

Source from_key(const Node& node, Builder& b, size_t first, const Shape& /*shape*/) {
  const int64_t algorithm = node.known_integer(b, first + 2);
  if (algorithm != kPhilox && algorithm != kAnyAlgorithm)
    fail("random algorithm {} is not supported: use alg=\"philox\"", algorithm);
  const Value counter = node.input(first + 1);
  return {{element(b, node.input(first), 0), element(b, counter, 0), element(b, counter, 1)},
          first + 3};
}

template <Seeding seeding, Expr (Philox::*distribution)(const Type&) const>
Value reals(const Node& node, Builder& b) {
  const Type type = {node.dtype("dtype", DType::F32), node.dims(b, 0)};
  return (seeding(node, b, 1, type.shape).stream.*distribution)(type);
}

template <Seeding seeding>
Value integers(const Node& node, Builder& b) {
  const Shape shape = node.dims(b, 0);
  const auto [stream, next] = seeding(node, b, 1, shape);
  const Expr low(b, as_scalar(b, node.input(next)));
  const Expr limit(b, as_scalar(b, node.input(next + 1)));
  b.require(at_least(only_element_of(b, low < limit), 1), "minval must be less than maxval");
  return stream.integers(shape, low, limit);
}

template <Seeding seeding>
Value multinomial(const Node& node, Builder& b) {
  const auto uniform = [&](const Type& type) {
    return seeding(node, b, 2, type.shape).stream.uniform(type);
  };
  return draw_classes({b, node.input(0)}, node.dim(b, 1), uniform)
      .cast(node.dtype("output_dtype", DType::I64));
}

Value algorithm(const Node& /*node*/, Builder& b) { return b.scalar(DType::I32, kPhilox); }

Values key_and_counter(const Node& node, Builder& b) {
  const Philox stream = from_seed(node, b, 0, {}).stream;
  return {stream.key.reshape({1}),
          b.concat({stream.counter_low.reshape({1}), stream.counter_high.reshape({1})}, 0)};
}

Values key_counter_and_algorithm(const Node& node, Builder& b) {
  Values results = key_and_counter(node, b);
  results.push_back(algorithm(node, b));
  return results;
}

}  // namespace

Operators random_operators() {
  return {
      {"Multinomial", multinomial<from_attributes>},
      {"RandomStandardNormal", reals<from_attributes, &Philox::normal>},
      {"RandomUniform", reals<from_attributes, &Philox::uniform>},
      {"RandomUniformInt", integers<from_attributes>},
      {"StatelessMultinomial", multinomial<from_seed>},
      {"StatelessRandomGetAlg", algorithm},
      {"StatelessRandomGetKeyCounter", key_and_counter},
      {"StatelessRandomGetKeyCounterAlg", key_counter_and_algorithm},
      {"StatelessRandomNormal", reals<from_seed, &Philox::normal>},
      {"StatelessRandomNormalV2", reals<from_key, &Philox::normal>},
      {"StatelessRandomUniform", reals<from_seed, &Philox::uniform>},
      {"StatelessRandomUniformInt", integers<from_seed>},
      {"StatelessRandomUniformIntV2", integers<from_key>},
      {"StatelessRandomUniformV2", reals<from_key, &Philox::uniform>},
      {"StatelessTruncatedNormal", reals<from_seed, &Philox::truncated_normal>},
      {"StatelessTruncatedNormalV2", reals<from_key, &Philox::truncated_normal>},
      {"TruncatedNormal", reals<from_attributes, &Philox::truncated_normal>},
  };
}

}  // namespace kiln::tf
