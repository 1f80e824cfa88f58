#include "cli/session.h"

#include <algorithm>
#include <chrono>

#include "api/debug.h"
#include "base/error.h"
#include "cli/inputs.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

// Returns what `work` does, and sets `ms` to how long it took.
template <class Work>
auto timed(double& ms, Work work) {
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  ms = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  return result;
}

graphkiln::Dim parse_dim(std::string_view text, const std::string& setting) {
  if (const std::optional<int64_t> number = parse_integer(text)) return *number;
  // Taking "1x3" for a name would hide the mistake.
  if (text.empty() || text.find_first_of("0123456789-+.[(") == 0) {
    fail("--input-shape {}: \"{}\" is no number or name; write sizes as in 1,3,height,width",
         setting, text);
  }
  return std::string(text);
}

}  // namespace

graphkiln::Options to_options(const ModelArguments& arguments) {
  graphkiln::Options options{.target = arguments.target,
                             .threads = arguments.threads,
                             .inputs = arguments.input_names,
                             .outputs = arguments.output_names,
                             .max_isa = arguments.max_isa,
                             .signature = arguments.signature};
  for (const std::string& setting : arguments.input_shapes) {
    const auto [input, sizes] = parse_setting(setting, "--input-shape", "images=1,3,height,width");
    std::vector<graphkiln::Dim> shape;
    for (const std::string_view size : split_list(sizes)) shape.push_back(parse_dim(size, setting));
    options.input_shapes[input] = std::move(shape);
  }
  return options;
}

std::string type_text(const graphkiln::Port& port) {
  const auto spell = [](const graphkiln::Dim& dim) {
    return std::visit([](const auto& size) { return format("{}", size); }, dim);
  };
  return format("{}{}{}[{}]", port.is_optional ? "optional " : "",
                port.is_sequence ? "sequence of " : "", port.dtype ? name(*port.dtype) : "?",
                port.shape ? join(*port.shape, spell) : "...");
}

Session::Session(const Arguments& arguments)
    : model_(timed(
          compile_ms_,
          [&] { return graphkiln::compile(arguments.model.path, to_options(arguments.model)); })),
      input_arrays_(make_inputs(model_.inputs(), arguments.inputs)),
      inputs_(to_values(input_arrays_)) {
  if (arguments.exhaustive_tune) {
    const graphkiln::Options options = to_options(arguments.model);
    const auto summary = graphkiln::debug::tune(arguments.model.path, options, inputs_);
    print("tuned {}, and found a quicker variant for {}", counted(summary.layers, "layer"),
          summary.improved);
    model_ = timed(compile_ms_, [&] { return graphkiln::compile(arguments.model.path, options); });
  }
  const int64_t compile_count = model_.compile_count();
  outputs_ = to_arrays(timed(first_run_ms_, [&] { return model_.run(inputs_); }));
  first_run_compiled_ = model_.compile_count() > compile_count;
}

void Session::print_start_up() const {
  print("compile: {:.1f} ms", compile_ms_);
  print("first run: {:.3f} ms{}", first_run_ms_,
        first_run_compiled_ ? ", with a compilation for these inputs" : "");
}

std::vector<double> Session::time_runs(std::optional<int> iterations, int most,
                                       double seconds) const {
  std::vector<double> times;
  double total_ms = 0;
  while (times.size() < iterations.value_or(most) && (iterations || total_ms < 1000 * seconds)) {
    timed(times.emplace_back(), [&] { return model_.run(inputs_); });
    total_ms += times.back();
  }
  std::ranges::sort(times);
  return times;
}

double percentile(const std::vector<double>& sorted, int percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

}  // namespace kiln::cli
