#include "provider/options.h"

#include <charconv>
#include <string>
#include <string_view>

#include "graphkiln/error.h"

namespace kiln::provider {
namespace {

// ONNX Runtime files a provider's options among the session's, under its name in lower case.
constexpr std::string_view kPrefix = "ep.graphkilnexecutionprovider.";

int to_int(const std::string& key, const std::string& text) {
  int value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end)
    throw graphkiln::Error(key + " must be a whole number, not \"" + text + '"');
  return value;
}

void set(graphkiln::Options& options, const std::string& key, const std::string& value) {
  if (key == "threads") {
    options.threads = to_int(key, value);
  } else if (key == "precision") {
    options.precision = value;
  } else if (key == "target") {
    options.target = value;
  } else if (key == "device") {
    options.device = to_int(key, value);
  } else {
    throw graphkiln::Error("there is no option \"" + key +
                           "\"; there are threads, precision, target and device");
  }
}

// Has graphkiln judge them now, whether or not the model has a node for it.
void check(const graphkiln::Options& options) {
  graphkiln::Graph graph;
  graph.output("x", graph.input("x", graphkiln::DType::F32, std::vector<graphkiln::Dim>{}));
  graphkiln::compile(graph, options);
}

}  // namespace

graphkiln::Options read_options(const OrtSessionOptions* session) try {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  graphkiln::Options options;
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kPrefix)) set(options, key.substr(kPrefix.size()), value);
  }
  check(options);
  return options;
} catch (const graphkiln::Error& error) {
  throw graphkiln::Error(std::string("the options of ") + kProviderName + ": " + error.what());
}

}  // namespace kiln::provider
