#include "passes/simplify.h"

#include "passes/rules/rules.h"

namespace kiln {

int64_t simplify(Graph& graph) {
  // Rules that remove work come before those that only move it.
  Rules all;
  for (const Rules& family : {rules::shapes(), rules::parts(), rules::algebra(), rules::linear(),
                              rules::affine(), rules::idioms(), rules::sinking()}) {
    all.insert(all.end(), family.begin(), family.end());
  }
  return apply_rules(graph, all);
}

}  // namespace kiln
