#include "provider/provider.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "provider/kernel.h"
#include "provider/partition.h"
#include "provider/translator.h"

namespace kiln::provider {
namespace {

bool reads_outer_scope(Ort::ConstNode node) {
  return std::ranges::any_of(node.GetInputs(), [](Ort::ConstValueInfo input) {
    return input != nullptr && input.IsFromOuterScope();
  });
}

// ONNX Runtime 1.23 gives no parent, so there a subgraph that reads only its own values is missed.
bool is_subgraph(Ort::ConstGraph graph) {
  return graph.GetParentNode() != nullptr ||
         std::ranges::any_of(graph.GetNodes(), reads_outer_scope);
}

}  // namespace

Provider::Provider(graphkiln::Options options, bool claims_subgraphs, const OrtLogger* logger)
    : OrtEp{.ort_version_supported = kApiVersion},
      options_(std::move(options)),
      claims_subgraphs_(claims_subgraphs),
      logger_(logger) {
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return as_status([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
               OrtNodeComputeInfo** kernels, OrtNode**) noexcept {
    return as_status(
        [&] { static_cast<Provider*>(self)->compile(graphs, fused, {kernels, count}); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count))
      delete static_cast<Kernel*>(kernel);
  };
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  is_in_subgraph_ = is_subgraph(graph);
  if (!claims_subgraphs_ && (is_in_subgraph_ || has_compiled_)) return;
  const Opsets opsets = opsets_of(graph);
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  std::vector<bool> is_supported;
  for (const Ort::ConstNode node : nodes) {
    const std::optional<std::string> reason = refusal(node, opsets);
    is_supported.push_back(!reason);
    if (!reason) continue;
    const std::string message = "graphkiln leaves node \"" + node.GetName() + "\" (" +
                                node.GetOperatorType() + "): " + *reason;
    ORT_CXX_LOG(logger_, ORT_LOGGING_LEVEL_INFO, message.c_str());
  }
  // A compiled model has its own weights, so ONNX Runtime may free these.
  const OrtNodeFusionOptions fusion{.ort_version_supported = kApiVersion,
                                    .drop_constant_initializers = true};
  for (const Partition& each : partition(nodes, is_supported)) {
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, each.data(),
                                                                        each.size(), &fusion));
  }
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** fused,
                       std::span<OrtNodeComputeInfo*> kernels) {
  has_compiled_ = true;
  std::vector<std::unique_ptr<Kernel>> made(kernels.size());
  for (size_t i = 0; i < made.size(); ++i) {
    made[i] = std::make_unique<Kernel>(Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i]),
                                       is_in_subgraph_, options_);
  }
  for (size_t i = 0; i < made.size(); ++i) kernels[i] = made[i].release();
}

}  // namespace kiln::provider
