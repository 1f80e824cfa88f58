#include "targets/cpu/guarded_memory.h"

#include "ops/movement.h"
#include "targets/cpu/harness.h"

namespace kiln::testing {
namespace {

using Edge = cpu::GuardedMemory::Edge;

void touch(std::byte* place) { *static_cast<volatile std::byte*>(place) = std::byte(); }

TEST(GuardedMemoryDeathTest, EachBlockEndsAtItsEdge) {
  const cpu::GuardedMemory at_start(100, Edge::Start, 2);
  cpu::GuardedMemory at_end(100, Edge::End, 2);
  for (const int64_t block : {int64_t{0}, at_end.stride()}) {
    touch(at_start.data() + block);
    touch(at_end.data() + block + 99);
    EXPECT_DEATH(touch(at_start.data() + block - 1), "");
    EXPECT_DEATH(touch(at_end.data() + block + 100), "");
  }
  at_end.make_read_only();
  EXPECT_DEATH(touch(at_end.data()), "");
}

// A primitive that is added as it is gets no check of its bounds.
TEST(GuardedMemoryDeathTest, CatchesAKernelThatReadsOneElementTooFar) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({"n"});
    const Dim start = m.input({"k"}).dim(0) - 2;
    return Values{m.pointwise(Fn::Neg, {m.add(Slice{{start}, {1}, x.shape()}, {x})})};
  };
  const auto run_from = [compiled = Compiled(recipe), model = Model(recipe)](int64_t start) {
    return compiled.run(model.random_inputs({{"n", 5}, {"k", start + 2}}));
  };
  EXPECT_EQ(run_from(0)[0].count(), 5);
  EXPECT_DEATH(run_from(-1), "");
  EXPECT_DEATH(run_from(1), "");
}

}  // namespace
}  // namespace kiln::testing
