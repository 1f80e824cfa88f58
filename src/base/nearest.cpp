#include "base/nearest.h"

#include <algorithm>
#include <numeric>

#include "base/format.h"

namespace kiln {
namespace {

constexpr size_t kListed = 3;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

// The candidates with their distances, nearest first.
auto rank(std::string_view name, const std::vector<std::string_view>& candidates) {
  std::vector<std::pair<size_t, std::string_view>> ranked;
  ranked.reserve(candidates.size());
  for (const auto candidate : candidates)
    ranked.emplace_back(edit_distance(name, candidate), candidate);
  std::sort(ranked.begin(), ranked.end());
  return ranked;
}

}  // namespace

std::optional<std::string_view> likely_meant(std::string_view name,
                                             const std::vector<std::string_view>& candidates) {
  const auto ranked = rank(name, candidates);
  if (ranked.empty() || ranked[0].first > 2) return std::nullopt;
  return ranked[0].second;
}

std::string nearest(std::string_view name, const std::vector<std::string_view>& candidates) {
  auto ranked = rank(name, candidates);
  ranked.resize(std::min(ranked.size(), kListed));
  return join(ranked, [](const auto& entry) { return format("\"{}\"", entry.second); });
}

}  // namespace kiln
