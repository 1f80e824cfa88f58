#include <algorithm>

#include "api/debug.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/reports.h"
#include "cli/session.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

// Each step's median over the runs, which an interruption of one run does not move.
Profile median_profile(const Session& session, size_t runs) {
  Progress progress("profiling run", static_cast<int64_t>(runs));
  Profile profile;
  std::vector<std::vector<double>> seconds;
  for (size_t run = 0; run < runs; ++run) {
    profile.clear();
    graphkiln::debug::profile(session.model(), session.inputs(), profile);
    seconds.resize(profile.size());
    for (size_t i = 0; i < profile.size(); ++i) seconds[i].push_back(profile[i].seconds);
    progress.advance();
  }
  for (size_t i = 0; i < profile.size(); ++i) {
    std::ranges::sort(seconds[i]);
    profile[i].seconds = percentile(seconds[i], 50);
  }
  return profile;
}

void print_kernels(const Profile& profile) {
  double total = 0;
  for (const StepProfile& step : profile) total += step.seconds;

  print("{:>9} {:>6} {:>8}  kernel  <- source nodes", "ms", "share", "GFLOP/s");
  for (const StepProfile& step : profile) {
    const bool has_rate = step.flops > 0 && step.seconds > 0;
    print("{:9.4f} {:5.1f}% {:>8}  {}{}{}{}", 1000 * step.seconds,
          total > 0 ? 100 * step.seconds / total : 0,
          has_rate ? format("{:.1f}", step.flops / step.seconds / 1e9) : "-",
          step.is_fallback ? "[fallback] " : "", step.kernel, step.origin.empty() ? "" : "  <- ",
          join(source_names(step), std::identity()));
  }
  print("\n{}, {} on the reference fallback, {:.3f} ms in all", counted(profile.size(), "kernel"),
        std::ranges::count(profile, true, &StepProfile::is_fallback), 1000 * total);
}

}  // namespace

void perf_command(const Arguments& arguments) {
  const Session session(arguments);
  save_model(session.model(), arguments.output);
  // Latency comes from runs of its own, since timing each step slows a run.
  const std::vector<double> times = session.time_runs(arguments.iterations, 100, 3);
  const Profile profile = median_profile(session, times.size());
  print_kernels(profile);
  session.print_start_up();
  print("latency of {}: min {:.3f}, p50 {:.3f}, p90 {:.3f}, p99 {:.3f}, max {:.3f} ms",
        counted(times.size(), "run"), times.front(), percentile(times, 50), percentile(times, 90),
        percentile(times, 99), times.back());
  if (!arguments.json.empty()) write_text(arguments.json, json_report(session, times, profile));
  if (!arguments.trace.empty()) write_text(arguments.trace, json_trace(profile));
}

}  // namespace kiln::cli
