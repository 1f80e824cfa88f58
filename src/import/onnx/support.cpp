#include "import/onnx/support.h"

#include <algorithm>
#include <climits>

#include "import/common/unsupported.h"
#include "import/onnx/decode.h"
#include "import/onnx/registry.h"
#include "import/onnx/schedule.h"

namespace kiln::onnx {
namespace {

// Why an operator is left out by design, or else nothing.
std::string_view reason_against(const proto::Node& node) {
  if (node.domain == "ai.onnx.training" || node.domain == "ai.onnx.preview.training") {
    return "training";
  }
  if (!node.domain.empty()) return {};
  return node.op_type == "ImageDecoder" ? "decoding images" : "";
}

void check_version(const proto::Opsets& opsets) {
  if (const auto found = opsets.find(""); found != opsets.end() && found->second > kNewestOpset) {
    fail("opset {} is not supported; export the model with opset {} or older", found->second,
         kNewestOpset);
  }
}

class Survey {
 public:
  Survey(const proto::Model& model, const CustomOperators& custom)
      : model_(model), custom_(custom) {}

  // Returns the number of nodes once all functions are inlined.
  int64_t visit(const std::vector<const proto::Node*>& nodes, const proto::Opsets& opsets,
                int depth) {
    check_version(opsets);
    proto::check_nesting(depth);
    int64_t count = 0;
    for (const proto::Node* node : nodes) {
      const proto::Function* function = find_function(model_, *node);
      count += 1 + (function != nullptr ? visit(*function, *node, depth + 1) : 0);
      if (function == nullptr) look_up(*node, opset_of(*node, opsets));
      for (const proto::Graph* body : subgraphs(*node)) count += visit(*body, opsets, depth + 1);
      check_inlined_size(count);
    }
    return count;
  }

  void report() const { unsupported_.report(); }

 private:
  int64_t visit(const proto::Graph& body, const proto::Opsets& opsets, int depth) {
    return visit(schedule(body, names_of(body.outputs)).nodes, opsets, depth);
  }

  int64_t visit(const proto::Function& function, const proto::Node& call, int depth) {
    const auto [entry, is_new] = sizes_.try_emplace(&function);
    if (is_new) entry->second = visit(function.body, function.opsets, depth);
    if (!entry->second) fail("function {} calls itself", full_name(call));
    return *entry->second;
  }

  void look_up(const proto::Node& node, int opset) {
    if (find_custom(custom_, node) != nullptr) return;
    if (find_operator(node.domain, node.op_type, opset) != nullptr) return;
    const bool comes_later = find_operator(node.domain, node.op_type, INT_MAX) != nullptr;
    const std::string when = comes_later ? format(" at opset {}", opset) : "";
    unsupported_.add(full_name(node) + when, node.name, reason_against(node));
  }

  const proto::Model& model_;
  const CustomOperators& custom_;
  UnsupportedOperators unsupported_;
  std::map<const proto::Function*, std::optional<int64_t>> sizes_;  // empty during its visit
};

}  // namespace

// A domain that the model forgets to import is taken at its first version.
int opset_of(const proto::Node& node, const proto::Opsets& opsets) {
  const auto found = opsets.find(node.domain);
  if (found != opsets.end()) return static_cast<int>(std::min<int64_t>(found->second, INT_MAX));
  if (node.domain.empty()) fail("the model imports no opset of the default domain");
  return 1;
}

std::string full_name(const proto::Node& node) {
  const std::string name = node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
  return node.overload.empty() ? name : name + ":" + node.overload;
}

const proto::Function* find_function(const proto::Model& model, const proto::Node& node) {
  const auto found = model.functions.find({node.domain, node.op_type, node.overload});
  return found != model.functions.end() ? &found->second : nullptr;
}

const CustomOperator* find_custom(const CustomOperators& custom, const proto::Node& node) {
  const auto found = custom.find({node.domain, node.op_type});
  if (found == custom.end()) return nullptr;
  if (!found->second) {
    fail("it needs the custom operator {}, with which it was compiled; give that to load too",
         full_name(node));
  }
  return found->second.get();
}

void check_operators(const std::vector<const proto::Node*>& nodes, const proto::Model& model,
                     const CustomOperators& custom) {
  Survey survey(model, custom);
  survey.visit(nodes, model.opsets, 0);
  survey.report();
}

}  // namespace kiln::onnx
