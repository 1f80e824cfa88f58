#pragma once

#include <functional>
#include <optional>

namespace kiln {

// While one exists, check_stop() on this thread throws once `timeout` seconds have passed, or
// `should_stop` says so. That may be empty, and is asked at most ten times a second.
class StopScope {
 public:
  StopScope(std::optional<double> timeout, const std::function<bool()>& should_stop);
  ~StopScope();
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;

 private:
  friend void check_stop();

  std::optional<double> timeout_;
  const std::function<bool()>& should_stop_;
  double start_;
  double last_asked_;
  StopScope* outer_;
};

// Throws an Error if the run is to end. It is cheap enough to call before each step.
void check_stop();

}  // namespace kiln
