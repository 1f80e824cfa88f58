#include "targets/common/harness.h"

namespace kiln::testing {
namespace {

const std::vector<SymbolValues> kSizes = {{{"h", 1}, {"w", 2}}, {{"h", 9}, {"w", 6}}};

Value conv(Model& m, Value x, int64_t outputs) {
  return m.conv(x, m.weights({outputs, x.dim(1).constant(), 1, 1}), square_window(1), 1);
}

// An input whose channels are last in memory, and a result that is returned so.
Value image(Model& m) { return m.transpose(m.input({1, "h", "w", 8}), {0, 3, 1, 2}); }
Value channels_last(Model& m, Value x) { return m.transpose(x, {0, 2, 3, 1}); }

void expect_steps(const Recipe& recipe, const std::string& steps) {
  expect_like_ref(recipe, kSizes);
  EXPECT_EQ(Compiled(recipe).steps(kSizes[1]), steps);
}

TEST(Layout, SplitAndConcatTakeNoCopy) {
  expect_steps(
      [](Model& m) {
        const Value both = conv(m, image(m), 22);
        const Value more = conv(m, m.slice(both, 1, 11, 11), 5);
        return Values{channels_last(m, conv(m, m.concat({both, more}, 1), 9))};
      },
      "conv 1x1 | conv 1x1 | conv 1x1");
}

TEST(Layout, ProducersWriteThroughReshapesIntoAConcat) {
  expect_steps(
      [](Model& m) {
        const Value x = image(m);
        Values rows;
        for (const int64_t anchors : {2, 3}) {
          const Value head = channels_last(m, conv(m, x, anchors * 4));
          rows.push_back(m.reshape(head, {1, x.dim(2) * x.dim(3) * anchors, 4}));
        }
        return Values{m.concat(rows, 1)};
      },
      "conv 1x1 | conv 1x1");
}

TEST(Layout, AValueHasOnlyOnePlace) {
  expect_steps(
      [](Model& m) {
        const Value y = m.pointwise(Fn::Neg, {m.input({"h", "w"})});
        return Values{m.concat({y, y}, 1), m.concat({y, y}, 0), y};
      },
      "neg | copy | copy | copy | copy");
}

TEST(Layout, PadFillsOnlyItsBorder) {
  expect_steps(
      [](Model& m) {
        const Value y = m.pointwise(Fn::Neg, {m.input({"h", "w"})});
        return Values{m.pad(y, {0, 2}, {y.dim(0), 0}, m.scalar(DType::F32, 7))};
      },
      "neg | fill | fill");
}

TEST(Layout, ReshapeCopiesWhereStridesCannotExpressIt) {
  expect_steps(
      [](Model& m) {
        const Value y = conv(m, image(m), 12);
        return Values{m.reshape(y, {element_count(y.shape())})};
      },
      "conv 1x1 | copy");
}

TEST(Layout, ViewsOfViewsMatchRef) {
  expect_like_ref(
      [](Model& m) {
        const Value x = m.input({"h", 6, "w"});
        const Value odd = m.transpose(m.slice(x, 1, 5, 3, -2), {1, 0, 2});
        const Value wide = m.broadcast(odd, {2, 3, x.dim(0), x.dim(2)});
        return Values{m.reshape(wide, {6, x.dim(0) * x.dim(2)}), x, m.weights({3})};
      },
      kSizes);
}

TEST(Frame, SizesThatDependOnDataStartANewSegment) {
  for (const Target& target : full_precision_targets()) {
    SCOPED_TRACE(target.name);
    const Recipe recipe = [](Model& m) {
      const Value x = m.pointwise(Fn::Neg, {m.input({20})});
      const Value given = m.input({1}, DType::F32);
      const Dim count = m.dims(m.cast(m.pointwise(Fn::Abs, {given}), DType::I64))[0];
      const Value head = m.pointwise(Fn::Exp, {m.slice(x, 0, 0, count)});
      return Values{m.concat({x, head}, 0)};
    };
    const Compiled compiled(recipe, target);
    const auto inputs = [](double count) {
      return Tensors{random_tensor(DType::F32, {20}, 1),
                     Tensor::from_doubles(DType::F32, {1}, {count})};
    };
    EXPECT_THROW(compiled.run(inputs(21)), Error);
    for (const double count : {3, 20, 0, 3}) {
      EXPECT_TRUE(is_close(compiled.run(inputs(count)), Model(recipe).run_ref(inputs(count))));
    }
  }
}

}  // namespace
}  // namespace kiln::testing
