#include "import/tf/support.h"

#include "import/common/unsupported.h"
#include "import/tf/inspect.h"
#include "import/tf/registry.h"
#include "import/tf/schedule.h"

namespace kiln::tf {
namespace {

// Why an operator is left out by design, or else nothing.
std::string_view reason_against(std::string_view op) {
  const auto has = [&](std::string_view part) { return op.find(part) != std::string_view::npos; };
  if (has("Assign") || has("ResourceScatter")) return "changing a variable";
  if (has("Apply") || op.ends_with("Grad")) return "training";
  if (has("String") || has("Regex")) return "text";
  if (has("Table")) return "a lookup table";
  if (has("BeamSearch")) return "beam search";
  if (has("Decode") || has("Parse") || has("ReadFile")) return "decoding files";
  if (has("Queue") || has("Iterator") || has("Dataset")) return "an input pipeline";
  return has("PyFunc") ? "calling Python" : "";
}

class Survey {
 public:
  explicit Survey(const proto::Model& model) : model_(model) {}

  // What a graph comes to once all functions are inlined.
  struct Extent {
    int64_t nodes = 0;
    int depth = 0;
  };

  Extent visit(const proto::Graph& graph, const std::vector<int>& nodes, int depth) {
    Extent extent;
    for (const int index : nodes) {
      const proto::Node& node = graph.nodes[index];
      look_up(node);
      ++extent.nodes;
      for (const std::string_view callee : callees(node)) {
        const Extent inner = visit(callee, node, depth + 1);
        extent = {extent.nodes + inner.nodes, std::max(extent.depth, inner.depth + 1)};
        check_nesting(extent.depth);
        check_inlined_size(extent.nodes);
      }
    }
    return extent;
  }

  void report() const { unsupported_.report(); }

 private:
  static void check_nesting(int depth) {
    if (depth > kMaxNesting) fail("its functions nest more than {} deep", kMaxNesting);
  }

  Extent visit(std::string_view name, const proto::Node& caller, int depth) {
    check_nesting(depth);
    const auto found = model_.functions.find(name);
    if (found == model_.functions.end()) {
      fail(R"(node "{}" calls the function "{}", which the file lacks; it may be cut short)",
           caller.name, name);
    }
    const proto::Function& function = found->second;
    const auto [entry, is_new] = extents_.try_emplace(&function);
    if (is_new) entry->second = visit(function.body, schedule(function), depth);
    if (!entry->second) fail("function \"{}\" calls itself", name);
    return *entry->second;
  }

  void look_up(const proto::Node& node) {
    if (is_variable(node) && !node.attributes.contains("value")) {
      fail(
          "the file has no value for the variable \"{}\", so this graph was never frozen; freeze "
          "it "
          "with TensorFlow's convert_variables_to_constants, or export a SavedModel",
          node.name);
    }
    if (node.op == "DecodeWav") {
      fail(R"(node "{}" (DecodeWav): decoding files is not supported; )"
           R"(name "{}" (the samples) and "{}:1" (their rate) as the inputs)",
           node.name, node.name, node.name);
    }
    if (find_operator(node.op) == nullptr) {
      unsupported_.add(node.op, node.name, reason_against(node.op));
    }
  }

  const proto::Model& model_;
  UnsupportedOperators unsupported_;
  std::map<const proto::Function*, std::optional<Extent>> extents_;  // empty during its visit
};

}  // namespace

void check_operators(const proto::Model& model, const std::vector<int>& nodes) {
  Survey survey(model);
  survey.visit(model.graph, nodes, 0);
  survey.report();
}

}  // namespace kiln::tf
