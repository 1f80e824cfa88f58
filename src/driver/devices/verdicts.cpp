#include "driver/devices/verdicts.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <map>
#include <mutex>
#include <sstream>

#include "base/environment.h"
#include "base/error.h"
#include "driver/devices/child_process.h"
#include "driver/devices/self_test.h"
#include "targets/gpu/devices.h"
#include "targets/gpu/shared_library.h"

namespace kiln::driver {
namespace {

// How long a verdict holds, in seconds. No failure is final: a driver that runs out of memory may
// crash, and a busy machine looks like a hang.
constexpr time_t kAfterPass = time_t{1} << 40;
constexpr time_t kAfterFault = time_t{24} * 3600;
constexpr time_t kAfterTimeout = 600;

constexpr uint32_t kUsualSeconds = 120;  // that a test may take

// The seconds since 1970.
double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

struct Verdict {
  std::string refusal;
  time_t lifetime = 0;  // so by default the next use tests again
  double date = now();
};

uint32_t given_seconds() {
  return environment_number("GRAPHKILN_SELF_TEST_SECONDS", kUsualSeconds);
}
bool is_waived() { return given_seconds() == 0; }
uint32_t time_limit() { return is_waived() ? kUsualSeconds : given_seconds(); }

// Found as the library loads, since its path may be relative to the folder of that moment.
const std::filesystem::path library = [] {
  std::error_code ignored;
  return std::filesystem::absolute(gpu::file_of(&kAfterPass), ignored);
}();

std::vector<std::string> command_for(const gpu::DeviceInfo& device) {
  const std::filesystem::path folder = std::filesystem::weakly_canonical(library).parent_path();
  std::vector<std::string> command{folder / "graphkiln-self-test", library};
  std::ranges::move(self_test_arguments(device), std::back_inserter(command));
  return command;
}

Verdict unfinished(std::string_view cause, time_t lifetime = 0) {
  return {format("its self-test could not finish ({}); try `graphkiln devices --check`, or set "
                 "GRAPHKILN_SELF_TEST_SECONDS to more, or to 0 to do without",
                 cause),
          lifetime};
}

Verdict failed(std::string_view fault) {
  return {format("it failed the self-test ({}); update its driver, and run `graphkiln devices "
                 "--check`",
                 fault),
          kAfterFault};
}

std::string last_line(std::string text) {
  text.erase(text.find_last_not_of('\n') + 1);
  return text.substr(text.rfind('\n') + 1, 200);
}

Verdict judge(const ChildResult& child) {
  if (child.timed_out) return unfinished(format("it took over {} s", time_limit()), kAfterTimeout);
  const auto after = [&](std::string_view mark) -> std::optional<std::string> {
    const size_t place = child.output.rfind(mark);
    if (place == std::string::npos) return std::nullopt;
    return child.output.substr(place + mark.size());
  };
  if (after(kPassed)) return {"", kAfterPass};
  if (const auto fault = after(kFailed)) return failed(*fault);
  if (const auto error = after(kStopped)) return unfinished(*error);
  switch (child.signal) {
    case SIGABRT:
    case SIGBUS:
    case SIGFPE:
    case SIGILL:
    case SIGSEGV:
    case SIGTRAP: return failed(format("a crash: {}", strsignal(child.signal)));
    // Whoever sent these does not want the next device to be tried.
    case SIGHUP:
    case SIGINT:
    case SIGQUIT:
    case SIGTERM: throw ResourceError("the self-test of a device was interrupted");
    case 0: return unfinished(format(R"(it ended with "{}")", last_line(child.output)));
    default: return unfinished(strsignal(child.signal));
  }
}

Verdict run_self_test(const gpu::DeviceInfo& device) try {
  return judge(run_child(command_for(device), std::chrono::seconds(time_limit())));
} catch (const Error& error) {
  return unfinished(error.what());
}

// The verdicts of this process, and behind them those in the cache folder.
KernelCache& verdicts() {
  static auto& cache = *new KernelCache;
  return cache;
}

// One of two cards of a kind may be broken.
std::string key_of(const gpu::DeviceInfo& device) {
  return format("self-test\n{}\n{}", device.number, identity_of(device));
}

void keep(const gpu::DeviceInfo& device, const Verdict& verdict) {
  verdicts().keep(key_of(device),
                  format("{} {} {}", verdict.date, verdict.lifetime, verdict.refusal));
}

std::optional<Verdict> find(const gpu::DeviceInfo& device, KernelCache& cache) {
  const std::optional<std::string> entry = cache.find(key_of(device));
  if (!entry) return std::nullopt;
  std::istringstream fields(*entry);
  fields.imbue(std::locale::classic());
  Verdict verdict;
  fields >> verdict.date >> verdict.lifetime;
  std::getline(fields.ignore(), verdict.refusal, '\0');
  if (verdict.date + static_cast<double>(verdict.lifetime) <= now()) return std::nullopt;
  return verdict;
}

std::optional<std::string> remembered(const gpu::DeviceInfo& device) {
  std::optional<Verdict> known = find(device, verdicts());
  if (!known || !known->refusal.empty()) {
    KernelCache folder;  // in which another process may have left a later one
    const std::optional<Verdict> other = find(device, folder);
    if (other && (!known || other->date > known->date)) known = other;
  }
  return known ? std::optional(known->refusal) : std::nullopt;
}

}  // namespace

std::string refusal_of(const gpu::DeviceInfo& device) {
  if (!device.defect.empty() || is_waived()) return device.defect;
  static std::mutex mutex;  // so that threads which start together share one test
  const std::scoped_lock lock(mutex);
  const std::optional<std::string> known = remembered(device);
  return known ? *known : test_afresh(device);
}

std::string known_refusal(const gpu::DeviceInfo& device) {
  if (!device.defect.empty() || is_waived()) return device.defect;
  return remembered(device).value_or("");
}

std::string test_afresh(const gpu::DeviceInfo& device) {
  if (!device.defect.empty()) return device.defect;
  const Verdict verdict = run_self_test(device);
  if (verdict.lifetime > 0) keep(device, verdict);
  return verdict.refusal;
}

gpu::Device& tested_device(std::optional<gpu::Api> api, std::optional<int> number) {
  gpu::refuse_after_fork();
  static std::mutex mutex;
  static auto& chosen =
      *new std::map<std::pair<std::optional<gpu::Api>, std::optional<int>>, gpu::Device*>;
  const std::scoped_lock lock(mutex);
  gpu::Device*& device = chosen[{api, number}];
  if (device == nullptr) {
    const gpu::DeviceInfo info = gpu::choose_device(api, number, refusal_of);
    device = &gpu::open_device(info.api, info.number);
  }
  return *device;
}

}  // namespace kiln::driver
