#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "api/models.h"
#include "graphkiln/graphkiln.h"

namespace graphkiln::test {
namespace {

using Floats = std::vector<float>;

Model appending() {
  const std::string bytes = appending_model();
  return compile(std::as_bytes(std::span(bytes)));
}

Tensor tensor(const Floats& elements) {
  Tensor made(DType::F32, {std::ssize(elements)});
  std::ranges::copy(std::as_bytes(std::span(elements)), made.mutable_bytes().begin());
  return made;
}

Floats floats(const Value& value) {
  const std::span<const std::byte> bytes = value.tensor().bytes();
  Floats elements(bytes.size() / sizeof(float));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(elements)).begin());
  return elements;
}

TEST(Session, KeepsItsStateAndItsModel) {
  Session session = appending().session({{"y", "a"}});
  EXPECT_EQ(session.state().size(), 0);
  EXPECT_THROW(session.run({{"b", tensor({1})}}), Error);
  EXPECT_EQ(session.run({{"a", tensor({})}, {"b", tensor({1, 2})}}).size(), 0);
  session.run({{"b", tensor({3})}});
  EXPECT_EQ(floats(session.state().at("a")), (Floats{1, 2, 3}));
  session.reset();
  EXPECT_THROW(session.run({{"b", tensor({1})}}), Error);
}

TEST(Session, EachThreadMayHaveOneOfTheSameModel) {
  const Model model = appending();
  std::vector<std::jthread> threads;
  for (const float first : {0.F, 1000.F, 2000.F}) {
    threads.emplace_back([&model, first] {
      Floats expected(300);
      std::iota(expected.begin(), expected.end(), first);
      Session session = model.session({{"y", "a"}});
      session.run({{"a", tensor({})}, {"b", tensor({first})}});
      for (const float x : std::span(expected).subspan(1)) session.run({{"b", tensor({x})}});
      EXPECT_EQ(floats(session.state().at("a")), expected);
    });
  }
  threads.clear();
  EXPECT_EQ(model.compile_count(), 1);
}

}  // namespace
}  // namespace graphkiln::test
