#include "driver/bisect.h"

#include <unordered_map>

#include "base/error.h"
#include "driver/open.h"
#include "ops/constant.h"
#include "ops/fused.h"
#include "ops/label.h"
#include "passes/rewrite_log.h"
#include "targets/ref/ref.h"

namespace kiln::driver {
namespace {

// An op in a guise for which no target has a kernel, so that it gets its plain evaluation.
struct Plain {
  Op op;

  static constexpr std::string_view kName = "plain";
  void fields(Fields& f) const { f.add(op.name(), op.attributes()); }
  Types infer(const Types& inputs) const { return op.infer(inputs); }
  void evaluate(Evaluation& e) const { op.evaluate(e); }
};

// A node that its target may turn into a kernel or a view.
struct Kernel {
  Graph* graph;
  Node* node;
};

void list_kernels(Graph& graph, std::vector<Kernel>& kernels) {
  for (Node& node : graph.nodes()) {
    if (!node.regions().empty() && !node.as<Fused>()) {
      for (const auto& region : node.regions()) list_kernels(*region, kernels);
    } else if (!node.as<Constant>() && !node.op().has_effect()) {
      kernels.push_back({&graph, &node});
    }
  }
}

std::vector<Kernel> kernels_of(Graph& graph) {
  std::vector<Kernel> kernels;
  list_kernels(graph, kernels);
  return kernels;
}

std::string contents_of(const Node& kernel) {
  return kernel.as<Fused>() ? join(kernel.regions()[0]->nodes(), label)
                            : std::string(label(kernel));
}

// Inserts plain copies of a fused node's members in front of it, and gives their results.
Values spelled_out(Graph& graph, Node& fused) {
  const Graph& body = *fused.regions()[0];
  std::unordered_map<Value, Value> outside;
  const auto translated = [&](Values values) {
    for (Value& value : values) value = outside.at(value);
    return values;
  };
  for (const Value parameter : body.parameters())
    outside[parameter] = fused.input(parameter.index());
  for (const Node& node : body.nodes()) {
    outside[node.output()] =
        graph.insert(&fused, Plain{node.op()}, translated(node.inputs()), node.origin()).output();
  }
  return translated(body.outputs());
}

void make_plain(Graph& graph, Node& node) {
  const Values results =
      node.as<Fused>()
          ? spelled_out(graph, node)
          : graph.insert(&node, Plain{node.op()}, node.inputs(), node.origin()).outputs();
  for (size_t i = 0; i < results.size(); ++i) graph.replace_uses(node.output(i), results[i]);
  graph.erase(node);
}

// A number of steps with which `is_right` fails, although it holds with one less. It is 0 if even
// that fails, and all `count` are known to.
size_t first_wrong(size_t count, const std::function<bool(size_t)>& is_right) {
  if (!is_right(0)) return 0;
  size_t right = 0;
  size_t wrong = count;
  while (wrong - right > 1) {
    const size_t middle = (right + wrong) / 2;
    (is_right(middle) ? right : wrong) = middle;
  }
  return wrong;
}

class Bisection {
 public:
  Bisection(const Suspects& suspects, const Run& run, const Agree& agree)
      : suspects_(suspects),
        run_(run),
        agree_(agree),
        wanted_(run(*ref::compile(suspects.import()))) {}

  // Rewrites are judged on `ref`, so that no kernel is involved.
  bool is_right_with_rewrites(size_t count) const {
    std::unique_ptr<Graph> graph = suspects_.import();
    const RewriteLog log(count);
    suspects_.rewrite(*graph);
    return is_right(*ref::compile(std::move(graph)));
  }

  bool is_right_with_kernels(size_t count) const {
    std::unique_ptr<Graph> graph = rewritten();
    const std::vector<Kernel> kernels = kernels_of(*graph);
    for (size_t i = count; i < kernels.size(); ++i) make_plain(*kernels[i].graph, *kernels[i].node);
    return is_right(*suspects_.compile(std::move(graph)));
  }

  std::string blame_a_rewrite() const {
    const std::vector<RewriteLog::Entry> rewrites = all_rewrites();
    const size_t count = rewrites.size();
    const size_t number = first_wrong(count, [&](size_t n) { return is_right_with_rewrites(n); });
    if (number == 0) return "the folding, merging or grouping of nodes";
    const auto& [what, origin] = rewrites[number - 1];
    return format("rewrite {} of {} ({}), from {}", number, count, what, to_string(origin));
  }

  std::string blame_a_kernel() const {
    const std::unique_ptr<Graph> graph = rewritten();
    const std::vector<Kernel> kernels = kernels_of(*graph);
    const size_t count = kernels.size();
    const size_t number = first_wrong(count, [&](size_t n) { return is_right_with_kernels(n); });
    if (number == 0) return "the target's handling of inputs, results or control flow";
    const Node& node = *kernels[number - 1].node;
    return format("kernel {} of {} ({}), from {}", number, count, contents_of(node),
                  to_string(node.origin()));
  }

 private:
  std::unique_ptr<Graph> rewritten() const {
    std::unique_ptr<Graph> graph = suspects_.import();
    suspects_.rewrite(*graph);
    return graph;
  }

  std::vector<RewriteLog::Entry> all_rewrites() const {
    const std::unique_ptr<Graph> graph = suspects_.import();
    const RewriteLog log;
    suspects_.rewrite(*graph);
    return log.entries();
  }

  // A wrong value may show as an error, such as an index that is out of range.
  bool is_right(const Plan& plan) const try {
    return agree_(run_(plan), wanted_);
  } catch (const Error&) {
    return false;
  }

  const Suspects& suspects_;
  const Run& run_;
  const Agree& agree_;
  Tensors wanted_;
};

}  // namespace

std::optional<std::string> bisect(const Suspects& suspects, const Run& run, const Agree& agree) {
  const Bisection bisection(suspects, run, agree);
  if (bisection.is_right_with_kernels(SIZE_MAX)) return std::nullopt;
  return bisection.is_right_with_rewrites(SIZE_MAX) ? bisection.blame_a_kernel()
                                                    : bisection.blame_a_rewrite();
}

std::optional<std::string> bisect(const Model& model, const Flattened<Tensor>& inputs,
                                  const Agree& agree) {
  const Options& options = model.options();
  const std::unique_ptr<Source> source =
      open_model(model.files(), options.cut, options.custom_operators);
  Bindings sizes;
  const auto import = [&] {
    Guards guards;
    auto [imported, bindings] = import_for(*source, model.inputs(), inputs, guards);
    sizes = std::move(bindings);
    quantise_as_calibrated(*imported.graph, options);
    return std::move(imported.graph);
  };
  const auto run = [&](const Plan& plan) {
    Bindings bindings = sizes;
    return plan.run(inputs.tensors, bindings, {});
  };
  const std::unique_ptr<Target> target = make_target(options);
  return bisect({import, [&](Graph& graph) { run_passes(graph, target->passes()); },
                 [&](std::unique_ptr<Graph> fused) { return target->compile(std::move(fused)); }},
                run, agree);
}

}  // namespace kiln::driver
