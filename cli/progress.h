#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

namespace kiln::cli {

// While it lives, a line on stderr tells what is being done and for how long. The line appears only
// on a terminal, and only once the work has proved long. Print nothing else meanwhile.
class Progress {
 public:
  // `steps` is how often advance() will be called at most, if it will be.
  explicit Progress(const char* activity, int64_t steps = 0);

  void advance() { done_.fetch_add(1, std::memory_order_relaxed); }

 private:
  void show(const std::stop_token& stop, const char* activity, int64_t steps) const;

  std::atomic<int64_t> done_ = 0;
  std::jthread painter_;
};

}  // namespace kiln::cli
