// `./dev sanitize` runs these under TSan, which finds a race even if it did no harm this time.
#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "api/models.h"
#include "graphkiln/graphkiln.h"

namespace graphkiln {
namespace {

Model compiled(const std::string& bytes) {
  return compile(std::as_bytes(std::span(bytes)), {.threads = 2});
}

void on_four_threads(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int index = 0; index < 4; ++index) threads.emplace_back(work, index);
}

Tensor counting_from(float first, int64_t count) {
  Tensor tensor(DType::F32, {count});
  const std::span<float> elements = tensor.mutable_elements<float>();
  std::iota(elements.begin(), elements.end(), first);
  return tensor;
}

void expect_subtraction(const Model& model, int64_t count, bool broadcasts) {
  const Values outputs =
      model.run({{"a", counting_from(5, count)}, {"b", counting_from(2, broadcasts ? 1 : count)}});
  const std::span<const float> y = outputs.at("y").tensor().elements<float>();
  ASSERT_EQ(y.size(), count);
  EXPECT_EQ(y.back(), broadcasts ? count + 2 : 3);
}

TEST(Threads, ShareAModelWhileItSpecialisesAndIsSaved) {
  const Model model = compiled(test::one_node_model("Sub", {"a", "b"}));
  on_four_threads([&](int index) {
    for (int turn = 0; turn < 12; ++turn) {
      expect_subtraction(model, (index + 2) << (turn % 3 * 8), turn % 2 == 1);
      if (turn == index) expect_subtraction(load(model.to_bytes()), 7, false);
    }
  });
  EXPECT_EQ(model.compile_count(), 2);
}

TEST(Threads, CompileAndDropModelsOfTheirOwn) {
  const std::string bytes = test::one_node_model("Sub", {"a", "b"});
  on_four_threads([&](int) {
    for (int turn = 0; turn < 3; ++turn) expect_subtraction(compiled(bytes), 1 << 17, false);
  });
}

TEST(Threads, ATimeoutEndsOnlyItsOwnRun) {
  const Model model = compiled(test::waiting_model());
  const Tensor one = counting_from(1, 1);
  const Tensor two = counting_from(2, 1);
  on_four_threads([&](int) {
    for (int turn = 0; turn < 5; ++turn) {
      EXPECT_THROW(model.run({{"a", two}, {"b", one}}, {}, {.timeout = 0.002}), Error);
      EXPECT_EQ(model.run({{"a", one}, {"b", two}}).at("y").tensor().elements<float>()[0], 1);
    }
  });
}

}  // namespace
}  // namespace graphkiln
