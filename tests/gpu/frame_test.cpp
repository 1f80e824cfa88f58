#include <thread>

#include "compose/control.h"
#include "gpu/errors.h"
#include "gpu/harness.h"
#include "ops/selection.h"

namespace kiln::testing {
namespace {

std::string profiled_steps(const Recipe& recipe, const Target& target) {
  const Profile profile = Compiled(recipe, target).profile();
  for (const StepProfile& step : profile) EXPECT_GT(step.seconds, 0) << step.kernel;
  return join(
      profile, [](const StepProfile& step) { return step.kernel + (step.is_fallback ? "*" : ""); },
      " | ");
}

TEST(GpuFrame, MovesOnlyInputsAndResults) {
  const Recipe recipe = [](Model& m) {
    const Value sums = m.add(Scan{Reduction::Sum, 0}, {computed(m, {3, 20})});
    return Values{m.pointwise(Fn::Add, {sums, m.weights({20})})};
  };
  for (const Target& target : full_precision_targets()) {
    EXPECT_EQ(profiled_steps(recipe, target), "upload | neg | cumulate | add | download");
  }
}

TEST(GpuFrame, ShowsAStepOnTheHostBetweenItsTransfers) {
  const Recipe recipe = [](Model& m) {
    const Value x = computed(m, {3, 20});
    return Values{m.gather(x, {1}, {m.add(TopK{1, 4, true}, {x})})};
  };
  expect_like_ref(recipe);
  for (const Target& target : full_precision_targets()) {
    EXPECT_EQ(profiled_steps(recipe, target),
              "upload | neg | download | top_k* | upload | gather | download");
  }
}

TEST(GpuFrame, ReturnsInputsAndConstantsThatKernelsAlsoRead) {
  expect_like_ref([](Model& m) {
    const Value x = m.input({3, 20});
    const Value w = m.weights({3, 20});
    const Value sum = m.pointwise(Fn::Add, {x, w});
    return Values{x, w, sum, sum, m.slice(sum, 0, 1, 2), m.slice(x, 0, 1, 1)};
  });
}

TEST(GpuFrame, LeavesDoublesToTheHostWhereADeviceHasNone) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.transpose(m.cast(computed(m, {3, 20}), DType::F64), {1, 0});
    return Values{m.pointwise(Fn::Exp, {x})};
  };
  EXPECT_EQ(describe(lowered(recipe, {{.has_f64 = false}})),
            "upload | neg | download | cast | upload | copy | download | pointwise");
  expect_on(every_device([](gpu::Machine& machine) { machine.has_f64 = false; }), recipe,
            random_examples(recipe, {{}}), 1e-15);
}

TEST(GpuFrame, RefusesADenormalGuardWhereADeviceWouldFlushIt) {
  const auto guarded = [](double guard) -> Recipe {
    return [=](Model& m) {
      return Values{m.pointwise(Fn::Max, {m.input({4}), m.scalar(DType::F32, guard)})};
    };
  };
  const gpu::Context flushing{{.has_denormals = false}};
  EXPECT_ERROR(lowered(guarded(1e-38), flushing), "takes the denormal constant");
  EXPECT_EQ(describe(lowered(guarded(1e-37), flushing)), "upload | max | download");
}

TEST(GpuFrame, TakesEitherBranch) {
  const Recipe recipe = [](Model& m) {
    const Value x = computed(m, {"n", 8});
    const Value w = m.weights({8});
    const Value is_negative =
        m.pointwise(Fn::Less, {m.reduce(Reduction::Sum, x, {0, 1}), m.scalar(DType::F32, 0)});
    const Values y = conditional(
        m, is_negative, [&](Builder& b) { return Values{b.pointwise(Fn::Mul, {x, w})}; },
        [&](Builder& b) { return Values{b.concat({x, x}, 0)}; });
    return Values{m.pointwise(Fn::Add, {y[0], w})};
  };
  const Model oracle(recipe);
  std::vector<Example> examples;
  for (const double value : {1, -1, -2, 2, 3, -3}) {
    const Tensors inputs{Tensor::from_doubles(DType::F32, {3, 8}, std::vector(24, value))};
    examples.push_back({inputs, oracle.run_ref(inputs)});
  }
  ASSERT_NE(examples[0].expected[0].sizes(), examples[1].expected[0].sizes());
  expect_everywhere(recipe, examples, 1e-5);
}

TEST(GpuFrame, LoopsOverValuesThatGrow) {
  const Recipe recipe = [](Model& m) {
    const Value x = computed(m, {"n", 8});
    const auto body = [&](Builder& b, Value iteration, const Values& carried) {
      const Value row = slice_at(b, x, iteration);
      const Value state = b.pointwise(Fn::Tanh, {b.pointwise(Fn::Add, {carried[0], row})});
      return LoopState{{}, {state, b.concat({carried[1], state}, 0)}, {state}};
    };
    const Value first = m.weights({1, 8});
    return loop(m, x.dim(0), {{}, {first, first}}, body);
  };
  expect_like_ref(recipe, {{{"n", 5}}, {{"n", 1}}, {{"n", 2}}, {{"n", 5}}});
}

// Sizes that come again are replayed from a command graph, and larger ones move the arena.
TEST(GpuFrame, FollowsSizesAndInputsThatChange) {
  const Recipe recipe = [](Model& m) {
    const Value x = computed(m, {"n", 8});
    const Value positive = m.pointwise(Fn::Less, {m.scalar(DType::F32, 0), x});
    const Value places = m.add(NonZero{m.new_symbol("count")}, {positive});
    return Values{m.gather(x, {0, 1}, {m.slice(places, 1, 0, 1), m.slice(places, 1, 1, 1)})};
  };
  const Model oracle(recipe);
  std::vector<Example> examples;
  uint32_t seed = 0;
  for (const int64_t n : {3, 3, 3, 4000, 4000, 1, 3, 3, 9000, 2}) {
    const Tensors inputs = oracle.random_inputs({{"n", n}}, ++seed);
    examples.insert(examples.end(), 3, {inputs, oracle.run_ref(inputs)});
  }
  expect_everywhere(recipe, examples, 0);
}

TEST(GpuFrame, NamesTheNodeWhoseIndexIsOutOfRangeAndThenWorks) {
  const Recipe recipe = [](Model& m) {
    const Value x = computed(m, {3});
    m.set_origin({std::make_shared<SourceNode>(SourceNode{"lookup", "Gather"})});
    return Values{m.gather(x, {0}, {m.input({2}, DType::I64)})};
  };
  for (const Target& target : full_precision_targets()) {
    const Compiled compiled(recipe, target);
    const auto run = [&](int64_t index) {
      return compiled.run({Tensor::from_doubles(DType::F32, {3}, {7, 8, 9}),
                           Tensor::from_integers(DType::I64, {2}, {0, index})});
    };
    for (const int64_t index : {int64_t{3}, int64_t{1} << 32, INT64_MIN}) {
      for (int i = 0; i < 3; ++i) EXPECT_EQ(run(1)[0].doubles(), (std::vector<double>{-7, -8}));
      EXPECT_ERROR(run(index), "node \"lookup\" (Gather): an index is out of range");
    }
  }
}

TEST(GpuFrame, ThreadsRunOnePlanAtDifferentSizesAndGetTheSameBits) {
  const Recipe recipe = [](Model& m) {
    return Values{softmax(m, m.matmul(m.input({"n", 64}), m.weights({64, 32})), {1})};
  };
  const Model model(recipe);
  for (const Target& target : full_precision_targets()) {
    const Compiled compiled(recipe, target);
    std::vector<Example> examples;
    for (const int64_t n : {20, 21, 300, 1}) {
      const Tensors inputs = model.random_inputs({{"n", n}}, n);
      examples.push_back({inputs, compiled.run(inputs)});
    }
    std::vector<std::jthread> threads;
    threads.reserve(examples.size());
    for (const Example& example : examples) {
      threads.emplace_back([&] {
        for (int i = 0; i < 20; ++i) {
          EXPECT_TRUE(same_bits(compiled.run(example.inputs)[0], example.expected[0]));
        }
      });
    }
  }
}

TEST(GpuFrame, RefusesMoreElementsThanItsIndicesReach) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({"n", 1});
    return Values{m.reduce(Reduction::Sum, m.broadcast(x, {x.dim(0), 1 << 20}), {0, 1})};
  };
  for (const Target& target : full_precision_targets()) {
    const Compiled compiled(recipe, target);
    const auto ones = [](int64_t n) {
      return Tensors{Tensor::from_doubles(DType::F32, {n, 1}, std::vector(n, 1.0))};
    };
    EXPECT_ERROR(compiled.run(ones(1 << 12)), "too large for a GPU");
    EXPECT_EQ(compiled.run(ones(2))[0].doubles()[0], 2 << 20);
  }
}

}  // namespace
}  // namespace kiln::testing
