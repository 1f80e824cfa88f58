#pragma once

#include "ops/attention.h"
#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {

// What the kernels of an Attention share: where its operands are, and how a product of a query and
// a key becomes a weight.
class Scores {
 public:
  struct Query {
    Val batch;
    Val head;
    Val index;
  };
  struct Keys {  // those of a tile
    Val first;
    Val count;
  };
  struct Range {
    Val start;
    Val end;
  };

  explicit Scores(Kernel& kernel);

  const Attention& op() const { return op_; }
  const View& operand(size_t index) const { return k_.operands().views[index]; }
  const Dim& keys() const { return operand(Attention::kKeys).shape[2]; }
  int64_t depth() const { return operand(Attention::kKeys).shape[3].constant(); }
  int64_t width() const { return operand(Attention::kValues).shape[3].constant(); }
  int64_t group() const;  // how many heads share their keys
  Work work(Shape grid, const Dim& queries) const;

  Val address(size_t index, const Query& query) const;  // of its row of an operand
  // Of the keys or the values that the query's head reads.
  Val row(Attention::Operand index, const Query& query, Val key) const;
  void prefetch_row(Attention::Operand index, const Query& query, Val key) const;
  Range visible_keys(const Query& query) const;
  // The elements of an edit, for a query and the keys from `key` on.
  Val load_edit(size_t edit, const Query& query, Val key, const Lanes& lanes) const;

  // `edit` gives the elements of each edit, at the positions of `product`.
  Val score(Val product, const std::function<Val(size_t edit)>& edit) const;
  Val edited(Val score, const std::function<Val(size_t edit)>& edit) const;

  // The highest score and the total weight before any key.
  std::pair<Val, Val> initial(const Query& query) const;
  // While all of a query's keys are hidden, its weights are 0 and not NaN.
  static Val weight(Val score, Val row_max);
  Val normalised(Val sums, Val total) const;

 private:
  Kernel& k_;
  const Attention& op_;
};

}  // namespace kiln::cpu
