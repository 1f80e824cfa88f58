#include <gtest/gtest.h>

#include <array>

#include "api/models.h"
#include "graphkiln/graphkiln.h"

namespace graphkiln {
namespace {

// y = a - b
Model compile_subtraction(const Options& options = {}) {
  const std::string bytes = test::one_node_model("Sub", {"a", "b"});
  return compile(std::as_bytes(std::span(bytes)), options);
}

std::vector<float> floats(const Tensor& tensor) {
  const std::span<const float> elements = tensor.elements<float>();
  return {elements.begin(), elements.end()};
}

TEST(Api, DescribesAModel) {
  const Model model = compile_subtraction();
  ASSERT_EQ(model.inputs().size(), 2);
  EXPECT_EQ(model.inputs()[1].name, "b");
  EXPECT_EQ(model.outputs()[0].dtype, DType::F32);
  EXPECT_EQ(model.outputs()[0].shape, std::vector<Dim>{"n"});
  EXPECT_EQ(model.compile_count(), 1);

  const Model fixed = compile_subtraction({.input_shapes = {{"a", {3}}, {"b", {3}}}});
  EXPECT_EQ(fixed.outputs()[0].shape, std::vector<Dim>{3});
}

TEST(Api, RunsOnViewsAndOwnedTensors) {
  const std::array<float, 2> a = {5, 7};
  Tensor b(DType::F32, {2});
  b.mutable_elements<float>()[1] = 3;

  const Values outputs =
      compile_subtraction().run({{"b", b}, {"a", Tensor::view(DType::F32, {2}, a.data())}});
  EXPECT_EQ(floats(outputs.at("y").tensor()), (std::vector<float>{5, 4}));
  outputs.at("y").tensor().mutable_elements<float>()[0] = 9;
  EXPECT_EQ(floats(outputs.at(0).tensor()), (std::vector<float>{9, 4}));
  EXPECT_THROW(outputs.at("z"), Error);
  EXPECT_THROW(outputs.at(1), Error);
}

TEST(Api, WritesIntoTheCallersMemory) {
  const Model model = compile_subtraction();
  std::array<float, 6> data = {5, 7, 1, 2};
  const auto pair_at = [&](int i) { return Tensor::mutable_view(DType::F32, {2}, &data.at(i)); };
  const Values inputs = {{"a", pair_at(0)}, {"b", pair_at(2)}};

  const Values outputs = model.run(inputs, {{"y", pair_at(4)}});
  EXPECT_EQ(outputs.at("y").tensor().elements<float>().data(), &data[4]);
  EXPECT_EQ(data, (std::array<float, 6>{5, 7, 1, 2, 4, 5}));

  EXPECT_THROW(model.run(inputs, {{"y", pair_at(3)}}), Error);
  EXPECT_THROW(model.run(inputs, {{"y", pair_at(4)}, {"y", pair_at(4)}}), Error);
  EXPECT_THROW(model.run(inputs, {{"y", Tensor::view(DType::F32, {2}, &data[4])}}), Error);
  EXPECT_THROW(model.run(inputs, {{"y", Value::none()}}), Error);
}

TEST(Api, LoadsAModelFromItsBytes) {
  const Model model =
      load(compile_subtraction({.input_shapes = {{"a", {1}}, {"b", {"m"}}}}).to_bytes());
  EXPECT_EQ(model.inputs()[0].shape, std::vector<Dim>{1});
  const std::array<float, 3> data = {5, 1, 2};
  const Values outputs = model.run({{"a", Tensor::view(DType::F32, {1}, data.data())},
                                    {"b", Tensor::view(DType::F32, {2}, &data[1])}});
  EXPECT_EQ(floats(outputs.at("y").tensor()), (std::vector<float>{4, 3}));
}

TEST(Api, RefusesBadModelsAndInputs) {
  EXPECT_THROW(compile("no such file"), Error);
  const Tensor x(DType::F32, {2});
  EXPECT_THROW(compile_subtraction().run({{"a", x}, {"b", x}, {"a", x}}), Error);
}

TEST(Api, ValuesKnowTheirKind) {
  const Tensor x(DType::F32, {2});
  const Value sequence = Value::sequence({x});
  EXPECT_TRUE(Value(x).is_tensor() && sequence.is_sequence() && Value::none().is_none());
  EXPECT_FALSE(sequence.is_tensor() || Value::sequence({}).is_none());
  EXPECT_EQ(sequence.tensors().at(0).bytes().data(), x.bytes().data());
  EXPECT_THROW(sequence.tensor(), Error);
  EXPECT_THROW(Value::none().tensors(), Error);
  EXPECT_THROW(compile_subtraction().run({{"a", x}, {"b", sequence}}), Error);
}

TEST(Api, PassesStrings) {
  const std::string bytes = test::strings_model();
  const Model model = compile(std::as_bytes(std::span(bytes)));
  EXPECT_EQ(model.inputs()[0].dtype, DType::String);
  Tensor y = model.run({{"a", Tensor::from_strings({2}, {"one", ""})}}).at("y").tensor();
  EXPECT_EQ(y.strings(), (std::vector<std::string_view>{"one", "", "one", ""}));
  EXPECT_THROW(y.bytes(), Error);
  EXPECT_THROW(y.mutable_bytes(), Error);
  EXPECT_THROW(y.elements<int64_t>(), Error);
  EXPECT_THROW(Tensor(DType::String, {1}), Error);
  EXPECT_THROW(Tensor(DType::I64, {1}).strings(), Error);
  EXPECT_THROW(Tensor::from_strings({2}, {"one"}), Error);
  EXPECT_THROW(Value::map(y, Tensor(DType::F32, {3})), Error);
}

TEST(Api, RefusesMisusedTensors) {
  const std::array<int32_t, 2> data = {};
  const auto* unaligned = reinterpret_cast<const char*>(data.data()) + 1;
  EXPECT_THROW(Tensor(DType::F32, {-1}), Error);
  EXPECT_THROW(Tensor(DType::F32, {1LL << 40, 1LL << 40}), Error);
  EXPECT_THROW(Tensor(DType::F32, {1}).elements<int32_t>(), Error);
  EXPECT_THROW(Tensor::view(DType::I32, {1}, nullptr), Error);
  EXPECT_THROW(Tensor::view(DType::I32, {1}, unaligned), Error);
  EXPECT_THROW(Tensor::view(DType::I32, {2}, data.data()).mutable_bytes(), Error);
}

}  // namespace
}  // namespace graphkiln
