#include "passes/attention/attention.h"
#include "compose/attention.h"
#include "compose/indexing.h"
#include "compose/linear.h"
#include "compose/reductions.h"
#include "compose/shapes.h"
#include "passes/simplified.h"

namespace kiln::testing {
namespace {

struct Spelling {
  std::function<Value(Model&, const Expr& x)> keys = [](Model&, const Expr& x) {
    return x;
  };  // and values
  std::function<Value(Model&, const Expr& scores)> edit = [](Model&, const Expr& x) { return x; };
  int key_heads = 4;
};

// Checks the rewritten graph by value, and gives the attributes and the further operands of its
// Attention, if it has one.
std::string fused(const Spelling& spelling) {
  const Recipe recipe = [&](Model& m) {
    const Value queries = m.input({2, 4, "n", 8});
    const auto heads = [&] {
      return spelling.keys(m, {m, m.input({2, spelling.key_heads, "k", 8})});
    };
    const Expr products(m, m.matmul(queries, transpose_matrices(m, heads())));
    const Expr weights = softmax({m, spelling.edit(m, products)}, {3});
    return Values{m.matmul(weights, heads())};
  };
  const Model model(recipe);
  simplify(model.graph());
  fuse_attention(model.graph(), 64);
  verify(model.graph());
  for (const SymbolValues& sizes :
       {SymbolValues{{"n", 6}, {"k", 6}}, {{"n", 9}, {"k", 4}}, {{"n", 1}, {"k", 7}}}) {
    const Tensors inputs = model.random_inputs(sizes);
    EXPECT_TRUE(is_close(model.run_ref(inputs), Model(recipe).run_ref(inputs), 1e-5))
        << to_text(model.graph());
  }
  const auto& nodes = model.graph().nodes();
  const auto found = std::ranges::find_if(nodes, &Node::as<Attention>);
  if (found == nodes.end()) return "nothing";
  const AttentionCall call = call_of(*found);
  std::string text =
      format("{} heads, scale {}", to_string(call.key.dim(1)), found->as<Attention>()->scale);
  if (call.softcap > 0) text += format(", cap {}", call.softcap);
  for (const auto& [operand, fill, adds] : call.edits) {
    text += format(", {}{}", to_string(operand.type()),
                   operand.dtype() == DType::Bool ? format(" {}{}", adds ? "+" : "", fill) : "");
  }
  return text + (call.starts ? ", starts" : "") + (call.ends ? ", ends" : "");
}

std::string edited(
    const std::function<Value(const Expr& scores, const Expr& query, const Expr& key)>& edit) {
  const std::string text = fused({.edit = [&](Model& m, const Expr& x) {
    return edit(x, positions(m, x.dim(2), 0, 2), positions(m, x.dim(3), 1, 2));
  }});
  const std::string plain = "4 heads, scale 1";
  return text.starts_with(plain) ? text.substr(plain.size()) : text;
}

Expr bias(const Expr& is_seen, double hidden) {
  return select(is_seen, 0, is_seen.builder().scalar(DType::F32, hidden));
}

TEST(FuseAttention, TakesScalesAndACap) {
  EXPECT_EQ(fused({.edit = [](Model&, const Expr& x) { return x / 4; }}), "4 heads, scale 0.25");
  EXPECT_EQ(fused({.keys = [](Model&, const Expr& x) { return x * 0.5; }}), "4 heads, scale 0.5");
  EXPECT_EQ(fused({.edit = [](Model&, const Expr& x) { return tanh(x / 8) * 2; }}),
            "4 heads, scale 0.25, cap 2");
}

TEST(FuseAttention, LeavesAFactorThatKeepsProductsInRange) {
  EXPECT_EQ(fused({.keys = [](Model&, const Expr& x) { return x * 1e-20; }}), "4 heads, scale 1");
}

TEST(FuseAttention, SharesRepeatedHeadsButNotTiledOnes) {
  const auto repeated_along = [](int axis) {
    return fused({.keys =
                      [=](Model& m, const Expr& x) {
                        const Value twice =
                            m.broadcast(unsqueeze(m, x, {axis}), {2, 2, 2, x.dim(2), 8});
                        return m.reshape(twice, {2, 4, x.dim(2), 8});
                      },
                  .key_heads = 2});
  };
  EXPECT_EQ(repeated_along(2), "2 heads, scale 1");
  EXPECT_EQ(repeated_along(1), "4 heads, scale 1");
}

TEST(FuseAttention, MakesRangesOfComparedPositions) {
  EXPECT_EQ(edited([](auto x, auto query, auto key) { return x + bias(key <= query, -kInf); }),
            ", ends");
  EXPECT_EQ(edited([](auto x, auto query, auto key) { return select(key - query > 2, -kInf, x); }),
            ", ends");
  EXPECT_EQ(edited([](auto x, auto query, auto key) { return select(query < key, x, -kInf); }),
            ", starts");
  EXPECT_EQ(edited([](auto x, auto query, auto key) {
              return select((key > query) | (key <= query - 3), -kInf, x);
            }),
            ", starts, ends");
}

TEST(FuseAttention, ALimitThatStandsForNoneDoesNotWrap) {
  EXPECT_EQ(edited([](auto x, auto, auto key) { return select(key <= Dim(INT64_MAX), x, -kInf); }),
            ", ends");
}

TEST(FuseAttention, LeavesAFillThatIsLargerThanTheScores) {
  const Model model([](Model& m) {
    const Expr scores(m, m.matmul(m.input({1, 5, 8}), m.input({1, 8, 7})));
    const Expr masked = select(m.input({5, 7}, DType::Bool), scores, filled(m, {3, 5, 7}, -1e4));
    return Values{m.matmul(softmax(masked, {2}), m.input({1, 7, 8}))};
  });
  fuse_attention(model.graph(), 64);
  EXPECT_EQ(outline(model.graph()).find("attention"), std::string::npos);
}

TEST(FuseAttention, KeepsMasksThatAreNoRanges) {
  const std::string mask = ", bool[1, 1, n, k] ";
  EXPECT_EQ(
      edited([](auto x, auto query, auto key) { return select(key + key <= query, x, -kInf); }),
      mask + "-inf");
  EXPECT_EQ(edited([](auto x, auto query, auto key) { return x + bias(key < query, -2e38); }),
            mask + "+-2e+38");
  EXPECT_EQ(
      edited([](auto x, auto query, auto key) { return x + select(key < query, 1, x.like(-3)); }),
      ", f32[1, 1, n, k]");
  EXPECT_EQ(edited([](auto x, auto query, auto key) {
              return select(key < query + 2, select(key <= query, x, -kInf), -1);
            }),
            mask + "-inf" + mask + "-1");
}

TEST(FuseAttention, AHugeBiasDoesNotShowWhatAnEarlierMaskHid) {
  EXPECT_EQ(edited([](auto x, auto query, auto key) {
              return select(key + key <= query, x, -kInf) + bias(key > 100, -2e38);
            }),
            ", bool[1, 1, n, k] -inf, bool[1, 1, 1, k] +-2e+38");
}

TEST(FuseAttention, LeavesWhatItCannotSpell) {
  EXPECT_EQ(edited([](auto x, auto query, auto key) { return (x + bias(key <= query, -3)) * 2; }),
            "nothing");
  EXPECT_EQ(edited([](auto x, auto, auto key) { return x * key.cast(DType::F32); }), "nothing");
  EXPECT_EQ(edited([](auto x, auto query, auto key) { return select(key <= query, x, -x); }),
            "nothing");
  EXPECT_EQ(edited([](auto x, auto, auto) { return x + x; }), "nothing");
}

TEST(FuseAttention, SpellsOutHeadsThatAreTooWide) {
  const Recipe recipe = [](Model& m) {
    AttentionCall call{m.input({1, 4, 3, 9}), m.input({1, 2, 5, 9}), m.input({1, 2, 5, 9})};
    call.end_at(query_positions({m, m.from_dim(2)}, 3));
    return Values{attend(m, call)};
  };
  const Model model(recipe);
  fuse_attention(model.graph(), 8);
  EXPECT_EQ(outline(model.graph()).find("attention"), std::string::npos);
  const Tensors inputs = model.random_inputs();
  EXPECT_TRUE(is_close(model.run_ref(inputs), Model(recipe).run_ref(inputs), 1e-5));
}

}  // namespace
}  // namespace kiln::testing
