#include "ir/tensor.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/error.h"

namespace kiln {
namespace {

TEST(DTypeTest, IntegerLimits) {
  EXPECT_EQ(lowest_integer(DType::I8), -128);
  EXPECT_EQ(lowest_integer(DType::I64), INT64_MIN);
  EXPECT_EQ(lowest_integer(DType::U16), 0);
  EXPECT_EQ(highest_integer(DType::U64), UINT64_MAX);
  EXPECT_EQ(highest_integer(DType::Bool), 1);
}

// Every finite value survives, and the midpoint above it goes to the even neighbour.
void expect_rounds_to_even(float (*widen)(uint16_t), uint16_t (*narrow)(float), int infinity) {
  for (int bits = 0; bits + 1 < infinity; ++bits) {
    const float value = widen(bits);
    const float midpoint = value + (widen(bits + 1) - value) / 2;
    ASSERT_EQ(narrow(value), bits);
    ASSERT_EQ(narrow(-value), bits | 0x8000);
    ASSERT_EQ(narrow(midpoint), bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(midpoint, 0.0F)), bits);
    ASSERT_EQ(narrow(std::nextafter(midpoint, INFINITY)), bits + 1);
  }
  EXPECT_EQ(widen(infinity), INFINITY);
  EXPECT_EQ(narrow(INFINITY), infinity);
  EXPECT_TRUE(std::isnan(widen(narrow(NAN))));
}

TEST(DTypeTest, F16) {
  EXPECT_EQ(f16_to_f32(0x3c00), 1);
  EXPECT_EQ(f16_to_f32(0x0001), 0x1p-24F);
  EXPECT_EQ(f32_to_f16(65519), 0x7bff);
  EXPECT_EQ(f32_to_f16(65520), 0x7c00);
  expect_rounds_to_even(f16_to_f32, f32_to_f16, 0x7c00);
}

TEST(DTypeTest, BF16) {
  EXPECT_EQ(bf16_to_f32(0x3f80), 1);
  expect_rounds_to_even(bf16_to_f32, f32_to_bf16, 0x7f80);
}

TEST(TensorTest, ConvertsAsCastDoes) {
  EXPECT_EQ(Tensor::from_doubles(DType::I8, {4}, {-1.9, 300, -1e30, NAN}).integers(),
            (Sizes{-1, 127, -128, 0}));
  EXPECT_EQ(Tensor::from_doubles(DType::I64, {}, {0x1p63}).integers(), Sizes{INT64_MAX});
  EXPECT_EQ(Tensor::from_doubles(DType::Bool, {3}, {0, 0.5, NAN}).integers(), (Sizes{0, 1, 1}));
  EXPECT_EQ(Tensor::from_integers(DType::U8, {2}, {-1, 257}).integers(), (Sizes{255, 1}));
  EXPECT_EQ(Tensor::from_integers(DType::I64, {}, {INT64_MAX - 1}).integers(),
            Sizes{INT64_MAX - 1});
  EXPECT_EQ(Tensor::from_integers(DType::F16, {}, {2049}).doubles(), std::vector<double>{2048});
  // Rounding to f32 first would make this a tie.
  EXPECT_EQ(Tensor::from_doubles(DType::F16, {}, {2049 + 1e-9}).integers(), Sizes{2050});
}

TEST(TensorTest, AnEmptyTensorHasAnAddress) {
  EXPECT_NE(Tensor(DType::F32, {0, 3}).data(), nullptr);
  EXPECT_NE(Tensor(DType::F32, {0}, nullptr, nullptr).data(), nullptr);
}

TEST(TensorTest, ReshapingSharesAndCloningCopies) {
  const Tensor tensor = Tensor::from_integers(DType::I32, {2, 2}, {1, 2, 3, 4});
  EXPECT_EQ(tensor.reshaped({4}).data(), tensor.data());
  EXPECT_NE(tensor.clone().data(), tensor.data());
  EXPECT_TRUE(same_bits(tensor.clone(), tensor));
  EXPECT_FALSE(same_bits(tensor.reshaped({4}), tensor));
  EXPECT_EQ(row_major_strides({2, 3, 4}), (Sizes{12, 4, 1}));
}

TEST(TensorTest, RejectsBadSizes) {
  EXPECT_THROW(Tensor(DType::F32, {-1}), Error);
  EXPECT_THROW(Tensor(DType::F32, {kMaxSize, 2}), Error);
  EXPECT_THROW(Tensor(DType::F32, {0, kMaxSize, kMaxSize}), Error);
  EXPECT_THROW(Tensor(DType::F32, {2}).reshaped({3}), Error);
  EXPECT_THROW(Tensor::from_integers(DType::I32, {2}, {1}), Error);
}

}  // namespace
}  // namespace kiln
