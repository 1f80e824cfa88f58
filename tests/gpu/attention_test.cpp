#include "compose/attention.h"
#include "gpu/harness.h"
#include "passes/simplify.h"

namespace kiln::testing {
namespace {

struct AttentionCase {
  const char* name;
  InputSizes queries;
  InputSizes keys;  // with the width last, as the queries have it
  InputSizes values;
  InputSizes bias;
  int multiprocessors = kManyMultiprocessors;
  bool guards_nan = false;
};

Value scores_of(Model& m, Value queries, Value keys) {
  Axes swapped = all_axes(keys.rank());
  std::swap(swapped.back(), swapped[keys.rank() - 2]);
  const Value products = m.matmul(queries, m.transpose(keys, swapped));
  return m.pointwise(Fn::Mul, {products, m.scalar(queries.dtype(), 0.5)});
}

Value without_nan(Model& m, Value x, double instead = 0) {
  return m.pointwise(Fn::Select,
                     {m.pointwise(Fn::Equal, {x, x}), x, m.scalar(DType::F32, instead)});
}

Recipe attention(const AttentionCase& c) {
  return [=](Model& m) {
    const Value queries = shortened_input(m, c.queries);
    Value scores = scores_of(m, queries, shortened_input(m, c.keys));
    const Value values = shortened_input(m, c.values);
    if (!c.bias.empty()) scores = m.pointwise(Fn::Add, {scores, shortened_input(m, c.bias)});
    const Value weights = softmax(m, scores, {scores.rank() - 1});
    return Values{m.matmul(c.guards_nan ? without_nan(m, weights) : weights, values)};
  };
}

bool is_recognised(const Recipe& recipe, const gpu::Machine& machine = {}) {
  return has(describe(lowered(recipe, {machine})), "attention");
}

class AttentionKernel : public ::testing::TestWithParam<AttentionCase> {};

TEST_P(AttentionKernel, MatchesRef) {
  const Recipe recipe = attention(GetParam());
  ASSERT_TRUE(is_recognised(recipe, nvidia_machine(90)));
  const std::vector<SymbolValues> sizes = {{{"m", 70}, {"n", 300}},
                                           {{"m", 2}, {"n", 2}},
                                           {{"m", 3}, {"n", 1}},
                                           {{"m", 1}, {"n", 3}},
                                           {{"m", 18}, {"n", 34}}};
  expect_on(every_device(GetParam().multiprocessors), recipe, random_examples(recipe, sizes));
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, AttentionKernel,
    ::testing::ValuesIn(std::vector<AttentionCase>{
        {"WholeTiles", {1, 2, 64, 64}, {1, 2, 128, 64}, {1, 2, 128, 64}},
        {"ManyQueries",
         {2, 2, 130, 32},
         {2, 2, 77, 32},
         {2, 2, 77, 32},
         {2, 1, 1, 77},
         kOneMultiprocessor},
        {"AnyLengths", {2, 3, "m", 16}, {2, 3, "n", 16}, {2, 3, "n", 24}, {2, 1, "m", "n"}},
        {"AnyLengthsManyQueries", {2, "m", 8}, {2, "n", 8}, {2, "n", 8}, {}, kOneMultiprocessor},
        {"OddWidths", {3, 9, 7}, {3, "n", 7}, {3, "n", 33}, {3, 9, 1}},
        {"WidthOfOne", {"m", 1}, {"n", 1}, {"n", 1}},
        {"WidestHeads", {2, 20, 128}, {2, 150, 128}, {2, 150, 128}},
        {"OneQuery", {1, 4, 1, 40}, {1, 4, "n", 40}, {1, 4, "n", 40}, {1, 1, 1, "n"}},
        {"SharedKeys", {2, 3, 10, 12}, {2, 1, 19, 12}, {2, 1, 19, 6}, {1, 3, 10, 19}},
        {"SharedQueries", {1, 1, 10, 12}, {2, 1, 19, 12}, {1, 3, 19, 6}},
    }),
    [](const auto& info) { return info.param.name; });

// Rows of which no key, the first tiles, the last tiles, all keys, or all but one are masked.
Tensor masks(int64_t keys, double masked) {
  std::vector<double> bias;
  for (const auto& [first, end] : std::vector<std::pair<int64_t, int64_t>>{
           {0, 0}, {0, keys - 9}, {5, keys}, {0, keys}, {0, keys - 1}}) {
    for (int64_t key = 0; key < keys; ++key) bias.push_back(key >= first && key < end ? masked : 0);
  }
  return Tensor::from_doubles(DType::F32, {1, 5, keys}, bias);
}

void expect_masks_like_ref(bool guards_nan) {
  const Recipe recipe =
      attention({"", {2, 5, 8}, {2, 300, 8}, {2, 300, 8}, {1, 5, 300}, 0, guards_nan});
  ASSERT_TRUE(is_recognised(recipe));
  const Model oracle(recipe);
  std::vector<Example> examples;
  for (const double masked : {-INFINITY, -std::numeric_limits<float>::max(), INFINITY, NAN}) {
    Tensors inputs = oracle.random_inputs();
    inputs.back() = masks(300, masked);
    examples.push_back({inputs, oracle.run_ref(inputs)});
  }
  const double of_blind_query = examples[0].expected[0].doubles()[size_t{3} * 8];
  ASSERT_TRUE(guards_nan ? of_blind_query == 0 : std::isnan(of_blind_query));
  expect_everywhere(recipe, examples, 1e-5);
}

TEST(Attention, AQueryThatSeesNoKeyGivesNan) { expect_masks_like_ref(false); }
TEST(Attention, AGuardTurnsThatIntoZero) { expect_masks_like_ref(true); }

// Each batch has a range of its own, and what lies outside it is NaN, as a cache's room may be.
void expect_hidden_keys_unread(bool is_transposed) {
  const Recipe recipe = [=](Model& m) {
    const auto cache = [&] {
      return is_transposed ? m.transpose(m.input({3, 1, 16, 200}), {0, 1, 3, 2})
                           : m.input({3, 1, 200, 16});
    };
    AttentionCall call{m.input({3, 2, 70, 16}), cache(), cache()};
    call.start_at({m, m.input({3, 1, 1, 1}, DType::I64)});
    call.end_at({m, m.input({3, 1, 1, 1}, DType::I64)});
    call.zeroes = Attention::Zeroes::FullyMasked;
    return Values{attend(m, call)};
  };
  const Sizes starts{-5, 67, 90};
  const Sizes ends{33, int64_t{1} << 32, 90};
  const Model oracle(recipe);
  Tensors inputs = oracle.random_inputs();
  inputs[3] = Tensor::from_integers(DType::I64, {3, 1, 1, 1}, starts);
  inputs[4] = Tensor::from_integers(DType::I64, {3, 1, 1, 1}, ends);
  const Tensors expected = oracle.run_ref(inputs);
  for (Tensor* cache : {&inputs[1], &inputs[2]}) {
    for (int64_t i = 0; i < cache->count(); ++i) {
      const int64_t batch = i / (cache->count() / 3);
      const int64_t key = (is_transposed ? i : i / 16) % 200;
      if (key < starts[batch] || key >= ends[batch]) cache->mutable_data<float>()[i] = NAN;
    }
  }
  expect_everywhere(recipe, {{inputs, expected}}, 1e-5);
}

TEST(Attention, ReadsNoKeyOutsideItsRange) { expect_hidden_keys_unread(false); }
TEST(Attention, ReadsNoTransposedKeyOutsideItsRange) { expect_hidden_keys_unread(true); }

// Small enough for Oclgrind.
TEST(Attention, HidesLaterKeysFromEachQuery) {
  expect_like_ref([](Model& m) {
    AttentionCall call{m.input({1, 2, 9, 16}), m.input({1, 2, 35, 16}), m.input({1, 2, 35, 16})};
    call.end_at(query_positions({m, m.scalar(DType::I64, 26)}, 9) + 1);
    return Values{attend(m, call)};
  });
}

// From projections to the merged heads, as importers spell it.
TEST(Attention, ALayerTakesThreeLaunchesAndNoCopy) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({2, "n", 48});
    const auto heads = [&] { return split_heads(m, m.matmul(x, m.weights({48, 48})), 3); };
    const Values parts{heads(), heads(), heads()};
    const Value y = attend(m, {parts[0], parts[1], parts[2], 0.01});
    return Values{m.matmul(merge_heads(m, y), m.weights({48, 8}))};
  };
  for (const Target& plain : every_target()) {
    Target target = plain;
    target.compile = [&](std::unique_ptr<Graph> graph) {
      simplify(*graph);
      return plain.compile(std::move(graph));
    };
    expect_on({target}, recipe, random_examples(recipe, {{{"n", 37}}, {{"n", 1}}}));
    EXPECT_EQ(Compiled(recipe, target).steps({{"n", 2}}), "matmul | attention | matmul");
  }
}

TEST(Attention, ReadsTransposedOperandsAndTakesAnEpilogue) {
  const Recipe recipe = [](Model& m) {
    const Value queries = m.transpose(m.input({2, 3, 12, 20}), {0, 1, 3, 2});
    const Value products = m.matmul(queries, m.input({2, 3, 12, 40}));
    const Value scaled = m.pointwise(Fn::Div, {products, m.scalar(DType::F32, -4)});
    const Value weights = softmax(m, m.pointwise(Fn::Add, {m.weights({20, 40}), scaled}), {3});
    const Value y = m.matmul(weights, m.transpose(m.input({2, 3, 12, 40}), {0, 1, 3, 2}));
    return Values{y, m.pointwise(Fn::Add, {y, queries})};
  };
  EXPECT_TRUE(has(describe(lowered(recipe)), "| attention + add"));
  expect_like_ref(recipe);
}

// What follows from scores [9, 9] and values [9, 9].
bool is_recognised_in(const std::function<Values(Model&, Value scores, Value values)>& rest,
                      DType dtype = DType::F32) {
  return is_recognised([&](Model& m) {
    const Value queries = m.input({9, 8}, dtype);
    const Value scores = scores_of(m, queries, m.input({9, 8}, dtype));
    return rest(m, scores, m.input({9, 9}, dtype));
  });
}

TEST(Attention, IsNotRecognisedInWhatOnlyResemblesIt) {
  const auto genuine = [](Model& m, Value x, Value v) {
    return Values{m.matmul(softmax(m, x, {1}), v)};
  };
  EXPECT_TRUE(is_recognised_in(genuine));
  EXPECT_FALSE(is_recognised_in(genuine, DType::F64));
  EXPECT_FALSE(is_recognised_in(
      [](Model& m, Value x, Value v) { return Values{m.matmul(softmax(m, x, {0}), v)}; }));
  EXPECT_FALSE(is_recognised_in(
      [](Model& m, Value x, Value v) { return Values{m.matmul(v, softmax(m, x, {1}))}; }));
  EXPECT_FALSE(is_recognised_in(
      [&](Model& m, Value x, Value v) { return genuine(m, m.pointwise(Fn::Tanh, {x}), v); }));
  EXPECT_FALSE(is_recognised_in([](Model& m, Value x, Value v) {
    return Values{m.matmul(without_nan(m, softmax(m, x, {1}), 1), v)};
  }));
}

TEST(Attention, IsNotRecognisedWhereItsStagesAreNeeded) {
  EXPECT_FALSE(is_recognised_in(
      [](Model& m, Value x, Value v) { return Values{m.matmul(softmax(m, x, {1}), v), x}; }));
  EXPECT_FALSE(is_recognised_in([](Model& m, Value x, Value v) {
    const Value weights = softmax(m, x, {1});
    return Values{m.matmul(weights, v), weights};
  }));
}

TEST(Attention, IsNotRecognisedWhereItsTilesWouldNotFit) {
  const auto of_width = [](InputSize width) {
    return attention({"", {9, width}, {9, width}, {9, 8}});
  };
  EXPECT_TRUE(is_recognised(of_width(64)));
  EXPECT_FALSE(is_recognised(of_width(65)));
  EXPECT_FALSE(is_recognised(of_width("d")));
  EXPECT_FALSE(is_recognised(of_width(8), {.local_bytes = 16 << 10}));
  EXPECT_TRUE(is_recognised(of_width(8), {.max_threads = 64}));
  EXPECT_FALSE(is_recognised(of_width(8), {.max_threads = 32}));
}

}  // namespace
}  // namespace kiln::testing
