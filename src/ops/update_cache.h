#pragma once

#include "ir/op.h"

namespace kiln {

// A cache of keys or values whose batch entries are filled to different lengths. Its inputs are the
// cache [batch, heads, past, width], the new rows [batch, heads, tokens, width], and where these
// start, i64 [batch, 1, 1, 1], from 0 to `past`. Each entry of the result has the cache up to its
// start, then the new rows, and then zeros. In place, old rows stay instead of those zeros.
struct UpdateCache {
  Dim length;  // of the result; at least `past`

  static constexpr int kAxis = 2;
  static constexpr std::string_view kName = "update_cache";
  void fields(Fields& f) const { f.add("length", length); }
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
};

}  // namespace kiln
