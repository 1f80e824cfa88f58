#include <algorithm>
#include <functional>
#include <map>

#include "api/debug.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/reports.h"
#include "cli/session.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

constexpr size_t kListedKernels = 10;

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

// The columns for the cost of one step, or of several.
std::string cost_text(const StepProfile& step, double total) {
  const bool has_rate = step.flops > 0 && step.seconds > 0;
  return format("{:9.4f} {:5.1f}% {:>8}", 1000 * step.seconds,
                total > 0 ? 100 * step.seconds / total : 0,
                has_rate ? format("{:.1f}", step.flops / step.seconds / 1e9) : "-");
}

std::string marked(const StepProfile& step, std::string_view text) {
  return format("{}{}", step.is_fallback ? "[fallback] " : "", text);
}

// The operator that a kernel is built around, which leads its description.
std::string kind_of(const StepProfile& step) {
  return marked(step, step.kernel.substr(0, step.kernel.find_first_of(" ,")));
}

void print_kinds(const Profile& profile, double total) {
  struct Kind {
    StepProfile sum;
    size_t count = 0;
  };
  std::map<std::string, Kind> by_name;
  for (const StepProfile& step : profile) {
    auto& [sum, count] = by_name[kind_of(step)];
    sum.seconds += step.seconds;
    sum.flops += step.flops;
    ++count;
  }
  std::vector<std::pair<std::string, Kind>> kinds(by_name.begin(), by_name.end());
  std::ranges::sort(kinds, std::greater(), [](auto& x) { return x.second.sum.seconds; });

  print("{:>9} {:>6} {:>8} {:>7}  kind", "ms", "share", "GFLOP/s", "kernels");
  for (const auto& [name, kind] : kinds) {
    print("{} {:7}  {}", cost_text(kind.sum, total), kind.count, name);
  }
}

void print_steps(const Profile& steps, double total) {
  print("\n{:>9} {:>6} {:>8}  kernel  <- source nodes", "ms", "share", "GFLOP/s");
  for (const StepProfile& step : steps) {
    print("{}  {}{}{}", cost_text(step, total), marked(step, step.kernel),
          step.origin.empty() ? "" : "  <- ", join(step.source_names(), std::identity()));
  }
}

Profile largest(Profile steps) {
  std::ranges::sort(steps, std::greater(), &StepProfile::seconds);
  steps.resize(std::min(steps.size(), kListedKernels));
  return steps;
}

void print_kernels(const Profile& profile, bool lists_all) {
  double total = 0;
  for (const StepProfile& step : profile) total += step.seconds;

  print_kinds(profile, total);
  print_steps(lists_all ? profile : largest(profile), total);
  if (!lists_all && profile.size() > kListedKernels) {
    print("and {} more; --all lists them in the order of a run", profile.size() - kListedKernels);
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
  print_kernels(profile, arguments.all_kernels);
  session.print_start_up();
  print("latency of {}: min {:.3f}, p50 {:.3f}, p90 {:.3f}, p99 {:.3f}, max {:.3f} ms",
        counted(times.size(), "run"), times.front(), percentile(times, 50), percentile(times, 90),
        percentile(times, 99), times.back());
  if (!arguments.json.empty()) write_text(arguments.json, json_report(session, times, profile));
  if (!arguments.trace.empty()) write_text(arguments.trace, json_trace(profile));
}

}  // namespace kiln::cli
