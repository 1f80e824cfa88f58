#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <functional>

#include "api/debug.h"
#include "base/error.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/open.h"
#include "cli/text.h"
#include "graphkiln/quantize.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

// The name decides, not the content, so that a damaged sample is an error and not a stray file.
bool is_sample(const fs::path& path) {
  constexpr std::array kSuffixes = {".npz", ".npy", ".png", ".jpg", ".jpeg", ".bmp"};
  std::string suffix = path.extension();
  for (char& c : suffix) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return std::ranges::count(kSuffixes, suffix) > 0;
}

// Those in subfolders too, as data sets often have one for each class.
std::vector<std::string> sample_files(const std::string& folder) {
  std::vector<std::string> files;
  std::vector<std::string> others;
  try {
    for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (!entry->is_directory() || entry->is_symlink()) {
        (is_sample(entry->path()) ? files : others).push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    fail("{}: cannot list the samples: {}", folder, error.code().message());
  }
  if (!others.empty()) {
    note("skipped {} of another kind, such as {}", counted(others.size(), "file"),
         std::ranges::min(others));
  }
  if (files.empty()) fail("{}: there is no .npz, .npy, PNG, JPEG or BMP file in it", folder);
  std::ranges::sort(files);
  return files;
}

Arrays read_sample(const graphkiln::Model& model, const std::string& path, Arguments arguments) {
  arguments.inputs.files = {path};
  arguments.inputs.may_generate = false;
  Arrays arrays = make_inputs(model.inputs(), arguments);
  graphkiln::debug::check_sample(model, to_values(arrays), path);
  return arrays;
}

graphkiln::QuantizeOptions to_options(const QuantizeArguments& arguments) {
  graphkiln::QuantizeOptions options;
  if (arguments.max_error) options.max_error = arguments.max_error;
  if (arguments.percentile) {
    options.estimator = "percentile";
    options.percentile = *arguments.percentile;
    if (arguments.estimator.value_or(options.estimator) != options.estimator) {
      fail("--percentile contradicts --estimator {}", *arguments.estimator);
    }
  }
  if (arguments.estimator) options.estimator = *arguments.estimator;
  if (!arguments.operators.empty()) options.operators = arguments.operators;
  return options;
}

void print_report(const graphkiln::Quantization& report, size_t samples) {
  print("{:>8}  {:<5}  layer", "error", "in");
  for (const auto& [name, error, is_int8] : report.layers) {
    print("{:8.4f}  {:<5}  {}", error, is_int8 ? "int8" : "float", name);
  }
  const size_t in_int8 =
      std::ranges::count(report.layers, true, &graphkiln::Quantization::Layer::is_int8);
  print("{} of {} in int8, and {} in float; the outputs' error on {} is {:.4f}", in_int8,
        counted(report.layers.size(), "layer"), report.layers.size() - in_int8,
        counted(samples, "sample"), report.error);
  if (!report.note.empty()) note("{}", report.note);
}

}  // namespace

void quantize_command(const Arguments& arguments) {
  graphkiln::QuantizeOptions options = to_options(arguments.quantize);
  const std::vector<std::string> files = sample_files(arguments.quantize.folder);
  const graphkiln::Model exact = ModelFile(arguments.model).open();
  std::vector<Arrays> arrays;
  std::vector<graphkiln::Values> samples;
  samples.reserve(files.size());
  for (const std::string& path : files) {
    samples.push_back(to_values(arrays.emplace_back(read_sample(exact, path, arguments))));
  }
  const graphkiln::Model model = [&] {
    Progress progress("calibrating");
    options.on_progress = std::bind_front(&Progress::update, &progress);
    return graphkiln::quantize_int8(exact, samples, options);
  }();
  print_report(graphkiln::quantization(model).value(), samples.size());
  if (arguments.output.empty()) note("nothing is saved without -o");
  save_model(model, arguments.output);
}

}  // namespace kiln::cli
