#include "driver/tuning.h"

#include <filesystem>
#include <fstream>
#include <map>

#include "base/atomic_file.h"
#include "base/error.h"
#include "runtime/cache_folder.h"

namespace kiln::driver {
namespace {

namespace fs = std::filesystem;

constexpr int kRuns = 12;
// A variant must win by this much, or noise would choose.
constexpr double kMargin = 0.97;

using Winners = std::map<std::string, int>;  // by layer

// Empty if the environment names no folder.
fs::path winners_path() {
  const fs::path folder = cache_folder();
  return folder.empty() ? folder : folder / "tuning-1.txt";
}

// Each line is a variant's number and a layer. Reading ends at a damaged line.
Winners read_winners() {
  Winners winners;
  std::ifstream file(winners_path());
  int number = 0;
  std::string layer;
  while (std::getline(file >> number >> std::ws, layer) && number >= 0 &&
         number < cpu::Variant::kCount) {
    winners[layer] = number;
  }
  return winners;
}

void write_winners(const Winners& winners) {
  const fs::path path = winners_path();
  if (path.empty()) fail("there is no folder to remember the tuning in; set GRAPHKILN_CACHE_DIR");
  make_private_folder(path.parent_path());
  try {
    AtomicFile file(path, AtomicFile::Kind::Disposable);
    for (const auto& [layer, number] : winners) file.append(format("{} {}\n", number, layer));
    file.commit();
  } catch (const Error&) {
    fail("cannot write {}; set GRAPHKILN_CACHE_DIR to a writable folder", path.string());
  }
}

// The seconds that the steps of each layer take, in their quickest run.
std::map<std::string, double> time_layers(const std::function<Profile()>& profile_a_run) {
  Profile best = profile_a_run();
  for (int run = 1; run < kRuns; ++run) {
    const Profile profile = profile_a_run();
    for (size_t i = 0; i < best.size(); ++i) {
      best[i].seconds = std::min(best[i].seconds, profile[i].seconds);
    }
  }
  std::map<std::string, double> seconds;
  for (const StepProfile& step : best) {
    if (!step.layer.empty()) seconds[step.layer] += step.seconds;
  }
  return seconds;
}

}  // namespace

cpu::Tuning remembered_tuning() {
  return [winners = read_winners()](const std::string& layer) {
    const auto found = winners.find(layer);
    return cpu::Variant{found != winners.end() ? found->second : 0};
  };
}

TuningSummary tune(const Trial& trial) {
  Winners winners;
  std::map<std::string, double> to_beat;
  for (int number = 0; number < cpu::Variant::kCount; ++number) {
    const auto everywhere = [number](const std::string&) { return cpu::Variant{number}; };
    for (const auto& [layer, seconds] : time_layers(trial(everywhere))) {
      if (number > 0 && seconds >= to_beat[layer]) continue;
      winners[layer] = number;
      to_beat[layer] = kMargin * seconds;
    }
  }
  TuningSummary summary{static_cast<int>(winners.size())};
  for (const auto& [layer, number] : winners) summary.improved += number != 0 ? 1 : 0;
  winners.merge(read_winners());
  write_winners(winners);
  return summary;
}

}  // namespace kiln::driver
