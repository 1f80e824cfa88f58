#include "base/stop.h"

#include <ctime>
#include <utility>

#include "base/error.h"

namespace kiln {
namespace {

constexpr double kAskingInterval = 0.1;  // seconds; Python must take the GIL to answer

thread_local StopScope* scope = nullptr;

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

StopScope::StopScope(std::optional<double> timeout, const std::function<bool()>& should_stop)
    : timeout_(timeout),
      should_stop_(should_stop),
      start_(seconds_on(CLOCK_MONOTONIC)),
      last_asked_(start_),
      outer_(std::exchange(scope, this)) {}

StopScope::~StopScope() { scope = outer_; }

void check_stop() {
  StopScope* run = scope;
  if (run == nullptr || (!run->timeout_ && !run->should_stop_)) return;
  // The coarse clock is quicker to read, and lags by up to a tick, so no run is stopped early.
  const double now = seconds_on(CLOCK_MONOTONIC_COARSE);
  if (run->timeout_ && now - run->start_ >= *run->timeout_) {
    fail("the run was stopped by its timeout of {} s", *run->timeout_);
  }
  if (!run->should_stop_ || now - run->last_asked_ < kAskingInterval) return;
  run->last_asked_ = now;
  if (run->should_stop_()) fail("the run was stopped by its caller");
}

}  // namespace kiln
