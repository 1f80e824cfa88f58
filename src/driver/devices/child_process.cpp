#include "driver/devices/child_process.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/error.h"
#include "base/mapped_file.h"

namespace kiln::driver {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// With no signal blocked or ignored, whatever this process does with them.
pid_t spawn(std::vector<std::string>& command, int output) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  pid_t id = 0;
  const int error = posix_spawn(&id, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("{} cannot be started: {}", command[0], std::strerror(error));
  return id;
}

class Child {
 public:
  explicit Child(pid_t id) : id_(id) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // A process that is stuck in a driver may outlast even this, and is then left behind.
  ~Child() {
    if (has_ended()) return;
    kill(id_, SIGKILL);
    const Clock::time_point deadline = Clock::now() + 5s;
    while (!has_ended() && Clock::now() < deadline) std::this_thread::sleep_for(1ms);
  }

  // It is also gone if the wait fails: the program ignores SIGCHLD, or has reaped it.
  bool has_ended() { return has_ended_ = has_ended_ || waitpid(id_, &status_, WNOHANG) != 0; }
  int signal() const { return WIFSIGNALED(status_) ? WTERMSIG(status_) : 0; }

 private:
  pid_t id_;
  int status_ = 0;
  bool has_ended_ = false;
};

std::string tail_of(int file) {
  constexpr off_t kMaxBytes = 64 << 10;
  std::string text(kMaxBytes, '\0');
  const off_t start = std::max<off_t>(lseek(file, 0, SEEK_CUR) - kMaxBytes, 0);
  text.resize(std::max<ssize_t>(pread(file, text.data(), text.size(), start), 0));
  return text;
}

}  // namespace

ChildResult run_child(std::vector<std::string> command, std::chrono::seconds limit) {
  // Unlike a pipe, this never fills, and nothing depends on who else has inherited it.
  const Descriptor output{memfd_create("graphkiln", MFD_CLOEXEC)};
  if (output.number < 0) fail("{} cannot be started: {}", command[0], std::strerror(errno));
  Child child(spawn(command, output.number));
  const Clock::time_point deadline = Clock::now() + limit;
  while (!child.has_ended()) {
    if (Clock::now() >= deadline) return {.timed_out = true};
    std::this_thread::sleep_for(5ms);
  }
  return {tail_of(output.number), child.signal()};
}

}  // namespace kiln::driver
