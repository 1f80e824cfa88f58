#include "ops/constant.h"
#include "ops/fused.h"
#include "ops/movement.h"
#include "targets/cpu/harness.h"

// on_cpu() emits every kernel even if its key is known, and fails unless code and launch are those
// that the key stood for. So all kernel tests check the keys; these bring near misses together.
namespace kiln::testing {
namespace {

Recipe layer(const std::vector<InputSize>& image, const Window& window, double factor, Fn fn) {
  return [=](Model& m) {
    const Value y = m.conv(m.input(image), m.weights({20, 9, 3, 3}), window, 1);
    return Values{m.pointwise(fn, {y, m.scalar(DType::F32, factor)})};
  };
}

Recipe difference_of_parts(int64_t first, int64_t second, int64_t step, bool are_positions) {
  return [=](Model& m) {
    const Value x = m.input({40}, DType::I64);
    const Value all = are_positions ? m.add(Iota{5000}, {}) : x;
    const auto part = [&](int64_t start) { return m.add(Slice{{start}, {step}, {10}}, {all}); };
    const Value difference = m.pointwise(Fn::Sub, {part(first), part(second)});
    return Values{m.pointwise(Fn::Mul, {m.slice(x, 0, 0, 10), difference})};
  };
}

TEST(KernelKey, TellsApartKernelsThatDifferInOneDetail) {
  const Window window = square_window(3, 1, 1);
  Window shifted = window;
  std::swap(shifted.pad_before[0] = 2, shifted.pad_after[0] = 0);
  std::vector<Recipe> recipes;
  for (const std::vector<InputSize>& image : {std::vector<InputSize>{1, 9, 8, 8},
                                              {1, 9, 8, 9},
                                              {1, 9, "h", "h"},
                                              {1, 9, "h", "w"},
                                              {1, 9, "w", "h"}}) {
    recipes.push_back(layer(image, window, 2, Fn::Mul));
  }
  recipes.push_back(layer({1, 9, 8, 8}, shifted, 2, Fn::Mul));
  recipes.push_back(layer({1, 9, 8, 8}, window, std::nextafter(2.0F, 3.0F), Fn::Mul));
  recipes.push_back(layer({1, 9, 8, 8}, window, 2, Fn::Max));
  for (const bool are_positions : {false, true}) {
    for (const auto [first, second, step] :
         {std::array{0, 0, 1}, {0, 5, 1}, {5, 0, 1}, {0, 5, 2}}) {
      recipes.push_back(difference_of_parts(first, second, step, are_positions));
    }
  }
  for (const Recipe& recipe : recipes) {
    expect_on(every_target(), recipe, random_examples(recipe, {{{"h", 5}, {"w", 7}}}));
  }
}

TEST(KernelKey, CoversTheRangesOfSymbols) {
  for (const int64_t most : {3, 100'000}) {
    const Recipe recipe = [=](Model& m) {
      const Dim count = m.new_symbol("count", 0, most);
      m.add(Bind{{count}}, {m.input({1}, DType::I64)});
      return Values{m.reduce(Reduction::Sum, m.cast(m.iota(count), DType::F32), {0})};
    };
    const Tensors inputs{Tensor::from_integers(DType::I64, {1}, {most})};
    expect_on({usual_target()}, recipe, {{inputs, Model(recipe).run_ref(inputs)}});
  }
}

TEST(KernelKey, SparesAllEmittingOnAHit) {
  const Recipe recipe = layer({"n", 9, "h", "w"}, square_window(3, 2, 1), 7, Fn::Min);
  KernelCache cache;
  const Generated cold(recipe, {.kernels = &cache});
  const Generated warm(recipe, {.kernels = &cache});
  EXPECT_GT(cold.emitted_kernels, 0);
  EXPECT_EQ(warm.emitted_kernels, 0);
  EXPECT_EQ(warm.jit.objects(), cold.jit.objects());
}

struct Unknown : Pointwise {
  static constexpr std::string_view kName = "unknown";
};

TEST(Anchor, IsRefusedByATargetThatLacksItsKind) {
  Model model([](Model& m) {
    const Value x = m.input({3});
    Regions body;
    Graph& inside = *body.emplace_back(std::make_unique<Graph>());
    inside.set_outputs(
        inside.insert(nullptr, Unknown{{Fn::Neg}}, {inside.add_parameter(x.type())}, {}).outputs());
    return m.add_multi(Fused{{x.type()}, 0}, {x}, std::move(body));
  });
  try {
    cpu::make_target({})->compile(model.take_graph());
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).ends_with("no kernel for the anchor unknown"));
  }
}

}  // namespace
}  // namespace kiln::testing
