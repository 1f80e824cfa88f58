#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <thread>

#include "api/models.h"
#include "graphkiln/graphkiln.h"

namespace graphkiln {
namespace {

// y = x @ [[0, 0], [0, 1]]
Model compile_product() {
  const auto write_nodes = [](protozero::pbf_writer& graph) {
    test::write_node({graph, 1}, "MatMul", {"x", "w"}, "y");
    constexpr std::array<float, 4> kWeights = {0, 0, 0, 1};
    protozero::pbf_writer weights(graph, 5);
    weights.add_int64(1, 2);
    weights.add_int64(1, 2);
    weights.add_int32(2, 1);
    weights.add_packed_float(4, kWeights.begin(), kWeights.end());
    weights.add_string(8, "w");
  };
  const std::string bytes = test::model_of({"x"}, test::Kind::Tensor, write_nodes);
  return compile(std::as_bytes(std::span(bytes)), {.target = "ref", .input_shapes = {{"x", {2}}}});
}

// In int8, the element that counts becomes 0.
std::vector<Values> samples() {
  static constexpr std::array<float, 2> kInput = {1000, 1};
  return {2, Values{{"x", Tensor::view(DType::F32, {2}, kInput.data())}}};
}

TEST(Quantize, HasABudgetUnlessItIsLifted) {
  const Quantization bounded = quantization(quantize_int8(compile_product(), samples())).value();
  EXPECT_FALSE(bounded.layers.at(0).is_int8);
  EXPECT_TRUE(bounded.note.starts_with("1 of 1 layers stayed in float")) << bounded.note;

  const Model unbounded = quantize_int8(compile_product(), samples(), {.max_error = std::nullopt});
  EXPECT_EQ(quantization(unbounded).value().error, 1);
}

TEST(Quantize, ReportsItsProgress) {
  std::vector<std::string> lines;
  const auto record = [&](std::string_view activity, int64_t done, int64_t steps) {
    lines.push_back(std::string(activity) + " " + std::to_string(done) + "/" +
                    std::to_string(steps));
  };
  quantize_int8(compile_product(), samples(), {.on_progress = record});
  EXPECT_EQ(lines.at(1), "finding ranges, sample 1/2");
  EXPECT_EQ(std::ranges::count(lines, "ranking layer 0/1"), 1);
  EXPECT_EQ(lines.back(), "compiling 0/0");
}

TEST(Quantize, StopsWhenAsked) {
  int steps = 0;
  const auto linger = [&](auto...) {
    ++steps;
    std::this_thread::sleep_for(std::chrono::milliseconds(150));  // until it may ask again
  };
  const QuantizeOptions options{.on_progress = linger, .should_stop = [&] { return steps > 0; }};
  EXPECT_THROW(quantize_int8(compile_product(), samples(), options), Error);
  EXPECT_EQ(steps, 1);
}

}  // namespace
}  // namespace graphkiln
