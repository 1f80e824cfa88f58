#include "cli/reports.h"

#include <nlohmann/json.hpp>

namespace kiln::cli {
namespace {

using nlohmann::json;

json describe(const StepProfile& step) {
  return {{"kernel", step.kernel},        {"layer", step.layer},
          {"ms", 1000 * step.seconds},    {"flops", step.flops},
          {"fallback", step.is_fallback}, {"source_nodes", step.source_names()}};
}

// The names in a model need not be UTF-8.
std::string to_text(const json& document) {
  return document.dump(1, ' ', false, json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string json_report(const Session& session, const std::vector<double>& times,
                        const Profile& profile) {
  json kernels = json::array();
  for (const StepProfile& step : profile) kernels.push_back(describe(step));
  const json latency = {{"min", times.front()},         {"p50", percentile(times, 50)},
                        {"p90", percentile(times, 90)}, {"p99", percentile(times, 99)},
                        {"max", times.back()},          {"mean", mean(times)}};
  return to_text({{"compile_ms", session.compile_ms()},
                  {"first_run_ms", session.first_run_ms()},
                  {"runs", times.size()},
                  {"latency_ms", latency},
                  {"kernels", kernels}});
}

std::string json_trace(const Profile& profile) {
  json events = json::array();
  // Whole nanoseconds, the viewer's own unit, so that rounding makes no step overlap the next.
  int64_t start_ns = 0;
  for (const StepProfile& step : profile) {
    const auto length_ns = static_cast<int64_t>(1e9 * step.seconds);
    events.push_back({{"name", step.kernel},
                      {"cat", step.is_fallback ? "fallback" : "kernel"},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", static_cast<double>(start_ns) / 1000},
                      {"dur", static_cast<double>(length_ns) / 1000},
                      {"args", describe(step)}});
    start_ns += length_ns;
  }
  return to_text({{"traceEvents", events}});
}

}  // namespace kiln::cli
