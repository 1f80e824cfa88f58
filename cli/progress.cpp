#include "cli/progress.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>

#include "base/format.h"

namespace kiln::cli {

Progress::Progress(const char* activity, int64_t steps) {
  if (isatty(STDERR_FILENO) == 0) return;
  painter_ = std::jthread([=, this](const std::stop_token& stop) { show(stop, activity, steps); });
}

void Progress::show(const std::stop_token& stop, const char* activity, int64_t steps) const {
  constexpr std::chrono::milliseconds kInterval(250);
  const auto start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  std::string line;  // which never gets shorter, so each covers the one before
  while (!timer.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const std::string count = steps > 0 ? format(" {} of {}", done_.load(), steps) : "";
    line = format("{}{}: {:.1f} s", activity, count, elapsed.count());
    std::fprintf(stderr, "\r%s", line.c_str());
  }
  if (!line.empty()) std::fprintf(stderr, "\r%s\r", std::string(line.size(), ' ').c_str());
}

}  // namespace kiln::cli
