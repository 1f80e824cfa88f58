#include "driver/tuning.h"

#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "base/atomic_file.h"
#include "base/error.h"
#include "runtime/cache_folder.h"

namespace kiln::driver {
namespace {

namespace fs = std::filesystem;

constexpr int kRuns = 12;
constexpr size_t kTrials = 9;
// A config must win by this much, or noise would choose.
constexpr double kMargin = 0.97;

using Winners = std::map<std::string, std::string>;  // by layer

// Empty if the environment names no folder.
fs::path winners_path() {
  const fs::path folder = cache_folder();
  return folder.empty() ? folder : folder / "tuning-2.txt";
}

// Each line is a config, a tab and a layer.
Winners read_winners() {
  Winners winners;
  std::ifstream file(winners_path());
  for (std::string line; std::getline(file, line);) {
    const size_t tab = line.find('\t');
    if (tab != std::string::npos) winners[line.substr(tab + 1)] = line.substr(0, tab);
  }
  return winners;
}

void write_winners(const Winners& winners) {
  const fs::path path = winners_path();
  if (path.empty()) fail("there is no folder to remember the tuning in; set GRAPHKILN_CACHE_DIR");
  make_private_folder(path.parent_path());
  try {
    AtomicFile file(path, AtomicFile::Kind::Disposable);
    for (const auto& [layer, config] : winners) file.append(format("{}\t{}\n", config, layer));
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
    // A layer that was skipped at these sizes has only noise to tell.
    if (!step.layer.empty() && step.flops > 0) seconds[step.layer] += step.seconds;
  }
  return seconds;
}

}  // namespace

Tuning remembered_tuning() {
  Winners known = read_winners();
  if (known.empty()) return {};
  return [winners = std::move(known)](
             const std::string& layer,
             const std::vector<std::string>& configs) -> std::optional<size_t> {
    const auto winner = winners.find(layer);
    if (winner == winners.end()) return std::nullopt;
    const auto found = std::ranges::find(configs, winner->second);
    return found != configs.end() ? std::optional(found - configs.begin()) : std::nullopt;
  };
}

TuningSummary tune(const Trial& trial) {
  Winners winners;
  std::map<std::string, double> to_beat;
  std::set<std::string> improved;
  for (size_t number = 0; number < kTrials; ++number) {
    Winners tried;
    const auto everywhere = [&](const std::string& layer, const std::vector<std::string>& configs) {
      const size_t rank = std::min(number, configs.size() - 1);
      tried[layer] = configs[rank];
      return rank;
    };
    for (const auto& [layer, seconds] : time_layers(trial(everywhere))) {
      if (number > 0 && (seconds >= to_beat[layer] || tried[layer] == winners[layer])) continue;
      if (number > 0) improved.insert(layer);
      winners[layer] = tried[layer];
      to_beat[layer] = kMargin * seconds;
    }
  }
  const TuningSummary summary{static_cast<int>(winners.size()), static_cast<int>(improved.size())};
  winners.merge(read_winners());
  write_winners(winners);
  return summary;
}

}  // namespace kiln::driver
