#include "import/tflite/survey.h"

#include <algorithm>

#include "import/common/unsupported.h"
#include "import/tflite/registry.h"

namespace kiln::tflite {
namespace {

using schema::kMaxNesting;

std::string_view reason_against(std::string_view op) {
  if (op.starts_with("HASHTABLE")) return "a lookup table";
  return op == "SKIP_GRAM" || op.find("String") != std::string_view::npos ? "text" : "";
}

class Surveyor {
 public:
  explicit Surveyor(const schema::Model& model) : model_(model) {}

  Survey run(const Schedule& main) {
    visit(main, 0, /*runs_once=*/false);
    unsupported_.report();
    return std::move(survey_);
  }

 private:
  // What a subgraph comes to once all that it calls are inlined.
  struct Extent {
    int64_t nodes = 0;
    int depth = 0;
  };

  Extent visit(const Schedule& schedule, int depth, bool runs_once) {
    note_variables(schedule.subgraph, schedule.outputs);
    Extent extent;
    for (const schema::Operator* op : schedule.operators) {
      const bool initializes = op->node.op == "CALL_ONCE";
      survey_.assigns = survey_.assigns || (op->node.op == "ASSIGN_VARIABLE" && !runs_once);
      ++extent.nodes;
      look_up(op->node);
      note_variables(schedule.subgraph, op->inputs);
      for (const int callee : op->callees) {
        if (initializes && std::ranges::count(survey_.initializers, callee) == 0)
          survey_.initializers.push_back(callee);
        const Extent inner = visit(callee, depth + 1, runs_once || initializes);
        extent = {extent.nodes + inner.nodes, std::max(extent.depth, inner.depth + 1)};
        check_nesting(extent.depth);
        check_inlined_size(extent.nodes);
      }
    }
    return extent;
  }

  Extent visit(int subgraph, int depth, bool runs_once) {
    check_nesting(depth);
    const auto [entry, is_new] = extents_.try_emplace({subgraph, runs_once});
    if (is_new) entry->second = visit(schedule(model_, subgraph), depth, runs_once);
    if (!entry->second) fail("subgraph {} calls itself", subgraph);
    return *entry->second;
  }

  static void check_nesting(int depth) {
    if (depth > kMaxNesting) fail("its subgraphs nest more than {} deep", kMaxNesting);
  }

  void note_variables(int subgraph, const std::vector<int>& tensors) {
    for (const int tensor : tensors) {
      if (tensor != schema::kLeftOut && model_.subgraphs[subgraph].tensors[tensor].is_variable)
        survey_.variable_tensors.emplace(subgraph, tensor);
    }
  }

  void look_up(const tf::proto::Node& node) {
    if (node.op == "edgetpu-custom-op") {
      fail(
          "this file was compiled for an Edge TPU, and holds no operators that another processor "
          "can run; use its CPU twin, which has the same name without \"_edgetpu\"");
    }
    if (find_operator(node.op) == nullptr)
      unsupported_.add(node.op, node.name, reason_against(node.op));
  }

  const schema::Model& model_;
  Survey survey_;
  UnsupportedOperators unsupported_;
  std::map<std::pair<int, bool>, std::optional<Extent>> extents_;  // empty during its visit
};

}  // namespace

Survey survey(const schema::Model& model, const Schedule& main) {
  return Surveyor(model).run(main);
}

}  // namespace kiln::tflite
