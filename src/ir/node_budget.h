#pragma once

#include <cstdint>

namespace kiln {

// While one exists, this thread may make so many nodes, in all graphs together. Loops within loops
// are traced or unrolled so often that a small file could otherwise keep import busy for ever.
class NodeBudget {
 public:
  explicit NodeBudget(int64_t nodes);
  ~NodeBudget();
  NodeBudget(const NodeBudget&) = delete;
  NodeBudget& operator=(const NodeBudget&) = delete;

  static void spend_one();  // throws an Error if none is left
  static void renew();      // for an import that starts again

 private:
  int64_t limit_;
  int64_t spent_ = 0;
  NodeBudget* outer_;
};

}  // namespace kiln
