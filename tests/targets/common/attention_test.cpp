#include "compose/attention.h"
#include "compose/indexing.h"
#include "ops/update_cache.h"
#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

// Either side of where one kernel takes over from the other, and of their tiles.
const std::vector<SymbolValues> kLengths = {{{"m", 1}, {"n", 300}}, {{"m", 100}, {"n", 197}},
                                            {{"m", 3}, {"n", 1}},   {{"m", 18}, {"n", 97}},
                                            {{"m", 2}, {"n", 65}},  {{"m", 7}, {"n", 20}}};

using Options = std::function<void(Model&, AttentionCall&)>;

Recipe attention(const Options& options, int64_t depth, int64_t width, bool in_stages) {
  return [=](Model& m) {
    AttentionCall call{m.input({2, 4, "m", depth}), m.input({2, 2, "n", depth}),
                       m.input({2, 2, "n", width})};
    options(m, call);
    return Values{in_stages ? attend_in_stages(m, call).output : attend(m, call)};
  };
}

// The oracle is the formula, so this holds the plain evaluation to that too.
void expect_like_formula(const Options& options, int64_t depth = 16, int64_t width = 16) {
  const Recipe recipe = attention(options, depth, width, false);
  const std::vector<Example> examples =
      random_examples(attention(options, depth, width, true), kLengths);
  EXPECT_TRUE(has(Compiled(recipe).steps(kLengths[0]), "attention"));
  for (const auto& [inputs, expected] : examples)
    EXPECT_TRUE(is_close(Model(recipe).run_ref(inputs), expected, 1e-5));
  expect_everywhere(recipe, examples, 1e-5);
}

// Of the last queries, as after a past.
Expr positions_of(Model& m, const AttentionCall& call) {
  return query_positions({m, m.from_dim(call.key.dim(2) - call.query.dim(2))}, call.query.dim(2));
}

TEST(AttentionKernels, SharesHeadsOfAnyWidth) {
  expect_like_formula([](Model&, AttentionCall&) {}, 7, 43);
  expect_like_formula([](Model&, AttentionCall&) {}, 64, 1);
}

TEST(AttentionKernels, SeesAWindowAndGivesZerosWhereThatIsEmpty) {
  expect_like_formula([](Model& m, AttentionCall& call) {
    call.start_at(positions_of(m, call) - 40);
    call.end_at(positions_of(m, call) + 1);
    call.zeroes = Attention::Zeroes::FullyMasked;
  });
}

TEST(AttentionKernels, GivesNanForAQueryThatSeesNothing) {
  expect_like_formula(
      [](Model& m, AttentionCall& call) { call.end_at(positions_of(m, call) - 15); });
}

TEST(AttentionKernels, CapsScoresAndHasSinks) {
  expect_like_formula([](Model& m, AttentionCall& call) {
    call.softcap = 0.5;
    call.sinks = m.weights({4, 1, 1});
    call.end_at(positions_of(m, call) - 1);
  });
}

TEST(AttentionKernels, EditsScoresInOrder) {
  expect_like_formula([](Model& m, AttentionCall& call) {
    call.edits = {{m.input({2, 1, "m", "n"}, DType::Bool), -2},
                  {m.input({4, "m", "n"})},
                  {m.input({2, 1, 1, "n"}, DType::Bool)},
                  {m.input({"m", "n"}, DType::Bool), -1, /*adds=*/true},
                  {m.input({"m", 1})}};
    call.zeroes = Attention::Zeroes::All;
  });
}

// A query whose keys all have the lowest bias weighs them equally, so none of them may be skipped.
TEST(AttentionKernels, SkipsOnlyWhatABiasPutsOutOfSight) {
  expect_like_formula([](Model& m, AttentionCall& call) {
    const Expr is_seen = positions(m, call.key.dim(2), 3, 4) < positions_of(m, call) - 110;
    call.edits = {{select(is_seen, 0, m.scalar(DType::F32, -3e38))}};
  });
}

TEST(AttentionKernels, SeveralPanelsShareInterleavedHeads) {
  expect_like_ref(
      [](Model& m) {
        const auto heads = [&](const char* length) {
          return split_heads(m, m.input({2, length, 8 * 5}), 8);
        };
        AttentionCall call{heads("m"), heads("n"), heads("n")};
        call.start_at(positions_of(m, call) - 130);
        call.end_at(positions_of(m, call) + 1);
        return Values{attend(m, call)};
      },
      {{{"m", 250}, {"n", 301}}, {{"m", 30}, {"n", 30}}});
}

TEST(AttentionKernels, HasATileForEachFixedLength) {
  for (const int64_t queries : {4, 8, 32, 64}) {
    expect_like_ref([=](Model& m) {
      return Values{
          attend(m, {m.input({1, 2, queries, 9}), m.input({1, 2, 11, 9}), m.input({1, 2, 11, 9})})};
    });
  }
}

TEST(AttentionKernels, GivesZerosForNoKeys) {
  expect_like_ref(
      [](Model& m) {
        return Values{
            attend(m, {m.input({1, 2, "m", 8}), m.input({1, 2, 0, 8}), m.input({1, 2, 0, 8})})};
      },
      {{{"m", 1}}, {{"m", 40}}});
}

// An UpdateCache, spelled as a gather.
Value gather_cache(Builder& b, Value cache, Value rows, Value starts, const Dim& length) {
  const Expr i = positions(b, length, 2, 4);
  const Expr offset = i - starts;
  const Expr source = select(offset < 0, i, min(offset, rows.dim(2) - 1) + cache.dim(2));
  return select(offset < rows.dim(2), b.gather(b.concat({cache, rows}, 2), {2}, {source}), 0);
}

TEST(AttentionKernels, UpdatesACache) {
  const auto cache = [](bool as_gather) -> Recipe {
    return [=](Model& m) {
      const Values inputs{m.input({3, 2, "n", 19}), m.input({3, 2, "m", 19}),
                          m.constant(Tensor::from_integers(DType::I64, {3, 1, 1, 1}, {0, 1, 1}))};
      const Dim length = inputs[0].dim(2) + 2;
      return Values{as_gather ? gather_cache(m, inputs[0], inputs[1], inputs[2], length)
                              : m.add(UpdateCache{length}, inputs)};
    };
  };
  const std::vector<Example> examples = random_examples(cache(true), kLengths);
  for (const auto& [inputs, expected] : examples)
    EXPECT_TRUE(is_close(Model(cache(false)).run_ref(inputs), expected, 0));
  expect_everywhere(cache(false), examples, 0);
}

}  // namespace
}  // namespace kiln::testing
