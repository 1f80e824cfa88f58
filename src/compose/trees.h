#pragma once

#include <map>
#include <vector>

#include "compose/expr.h"

namespace kiln {

// Decision trees as a file describes them. Nodes are known by their positions, and may be shared.
struct Trees {
  enum class Test : uint8_t { Leaf, AtMost, Below, AtLeast, Above, Equal, Unequal, Member };

  struct Node {
    Test test = Test::Leaf;
    bool accepts_nan = false;  // as Unequal does anyway
    int64_t feature = 0;
    double threshold = 0;
    int64_t if_true = 0;
    int64_t if_false = 0;
  };
  struct Vote {
    int64_t leaf;
    int64_t target;
    double weight;
  };

  std::vector<Node> nodes;
  std::map<int64_t, std::vector<double>> members;  // for each node that tests for one
  std::vector<Vote> votes;
  Sizes roots;
  int64_t targets = 1;
};

// The Sum, Min or Max of the votes that each row of `x` gets for each target, or 0 if it gets none.
// `x` is a matrix of f32 or f64, in which type the thresholds and weights are taken. It refuses a
// cycle and a target that is out of range; the caller vouches for the positions of nodes.
Expr count_votes(const Expr& x, const Trees& trees, Reduction reduction);

}  // namespace kiln
