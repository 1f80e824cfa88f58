#include "base/progress.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>

#include "base/format.h"

namespace kiln {

Progress::Progress(std::string_view activity, int64_t steps) : activity_(activity), steps_(steps) {
  if (isatty(STDERR_FILENO) == 0) return;
  painter_ = std::jthread([this](const std::stop_token& stop) { show(stop); });
}

void Progress::advance() {
  const std::scoped_lock lock(mutex_);
  ++done_;
}

void Progress::update(std::string_view activity, int64_t done, int64_t steps) {
  const std::scoped_lock lock(mutex_);
  activity_ = activity;
  done_ = done;
  steps_ = steps;
}

void Progress::show(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kInterval(250);
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  std::condition_variable_any timer;
  int width = 0;  // of the longest line so far, which each must cover
  while (!timer.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const std::string count = steps_ > 0 ? format(" {} of {}", done_, steps_) : "";
    const std::string line = format("{}{}: {:.1f} s", activity_, count, elapsed.count());
    width = std::max(width, static_cast<int>(line.size()));
    std::fprintf(stderr, "\r%-*s", width, line.c_str());
  }
  if (width > 0) std::fprintf(stderr, "\r%*s\r", width, "");
}

}  // namespace kiln
