#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace kiln {

// While it lives, a line on stderr tells what is being done and for how long. The line appears only
// on a terminal, and only once the work has proved long. Print nothing else meanwhile.
class Progress {
 public:
  // `steps` is how often advance() will be called at most, if it will be.
  explicit Progress(std::string_view activity, int64_t steps = 0);

  void advance();
  void update(std::string_view activity, int64_t done, int64_t steps);

 private:
  void show(const std::stop_token& stop);

  std::mutex mutex_;
  std::string activity_;
  int64_t done_ = 0;
  int64_t steps_;
  std::jthread painter_;
};

}  // namespace kiln
