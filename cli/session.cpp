#include "cli/session.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "api/debug.h"
#include "base/progress.h"
#include "cli/inputs.h"
#include "cli/text.h"
#include "graphkiln/quantize.h"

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

}  // namespace

Session::Session(const Arguments& arguments)
    : timeout_(arguments.timeout),
      file_(arguments.model),
      model_(timed(compile_ms_, [&] { return file_.open(); })),
      input_arrays_(make_inputs(model_.inputs(), arguments)),
      inputs_(to_values(input_arrays_)) {
  if (arguments.exhaustive_tune) tune(arguments.model.path);
  if (arguments.int8) quantize();
  const Progress progress("first run");
  const int64_t compile_count = model_.compile_count();
  outputs_ = to_arrays(timed(first_run_ms_, [&] { return run(model_); }));
  first_run_compiled_ = model_.compile_count() > compile_count;
}

graphkiln::Values Session::run(const graphkiln::Model& model) const {
  return model.run(inputs_, {}, {.timeout = timeout_});
}

void Session::tune(const std::string& path) {
  if (timeout_) run(model_);  // the runs of tuning have none, so first see that one ends
  const auto summary = [&] {
    const Progress progress("tuning");
    return graphkiln::debug::tune(path, file_.options(), inputs_);
  }();
  print("tuned {}, and found a quicker variant for {}", counted(summary.layers, "layer"),
        summary.improved);
  model_ = timed(compile_ms_, [&] { return file_.open(); });
}

void Session::quantize() {
  if (timeout_) run(model_);  // as for tuning
  {
    const Progress progress("calibrating");
    model_ = graphkiln::quantize_int8(model_, {&inputs_, 1});
  }
  note("--int8 calibrated on this run's inputs alone; `graphkiln quantize` takes more samples");
  const std::string remark = graphkiln::quantization(model_).value().note;
  if (!remark.empty()) note("{}", remark);
}

void Session::print_start_up() const {
  print("{}: {:.1f} ms", file_.is_saved() ? "load" : "compile", compile_ms_);
  print("first run: {:.3f} ms{}", first_run_ms_,
        first_run_compiled_ ? ", with a compilation for these inputs" : "");
}

std::vector<double> Session::time_runs(std::optional<int> iterations, int most,
                                       double seconds) const {
  Progress progress("timing run", iterations.value_or(most));
  std::vector<double> times;
  double total_ms = 0;
  while (times.size() < iterations.value_or(most) && (iterations || total_ms < 1000 * seconds)) {
    timed(times.emplace_back(), [&] { return run(model_); });
    total_ms += times.back();
    progress.advance();
  }
  std::ranges::sort(times);
  return times;
}

double percentile(const std::vector<double>& sorted, int percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace kiln::cli
