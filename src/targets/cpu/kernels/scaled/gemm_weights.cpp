#include "targets/cpu/kernels/scaled/gemm_weights.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "passes/rules/rounding.h"
#include "targets/cpu/kernels/panels.h"
#include "targets/cpu/kernels/scaled/weights.h"

namespace kiln::cpu {
namespace {

// Adds each column's shares, and counts the weights that are not 0 and the columns that have any.
struct ShareSurvey {
  static constexpr int64_t kWidth = 16;

  void add_panel(const float* panel) {
    std::array<double, kWidth> energies{};
    for (size_t k = 0; k < shares.size(); ++k) {
      for (int64_t i = 0; i < kWidth; ++i) {
        const double weight = panel[k * kWidth + i];
        energies[i] += weight * weight;
        weights += weight != 0;
      }
    }
    for (double& energy : energies) {
      is_bounded = is_bounded && energy <= kMaxFilterEnergy;
      columns += energy > 0;
      energy = energy > 0 ? 1 / energy : 0;
    }
    for (double& share : shares) {
      share += std::transform_reduce(energies.begin(), energies.end(), panel, 0.0, std::plus(),
                                     [](double inverse, double w) { return w * w * inverse; });
      panel += kWidth;
    }
  }

  bool mixes_terms() const {
    const int64_t depth = std::ranges::count_if(shares, [](double x) { return x > 0; });
    return weights > 0 && 4 * weights >= depth * columns;
  }

  std::vector<double> shares;
  int64_t weights = 0;
  int64_t columns = 0;
  bool is_bounded = true;
};

Tensor survey_shares(const Tensor& panels) {
  const int64_t depth = panels.sizes()[1];
  ShareSurvey survey{std::vector<double>(depth)};
  all_pieces(panels, [&](const Tensor& piece) {
    for (int64_t i = 0; i < piece.count(); i += depth * ShareSurvey::kWidth)
      survey.add_panel(piece.data<float>() + i);
    return survey.is_bounded;
  });
  if (!survey.is_bounded || !survey.mixes_terms()) return {DType::F64, {0}};
  return Tensor::from_doubles(DType::F64, {depth}, survey.shares);
}

}  // namespace

std::optional<Tensor> depth_shares(const RightOperand& operand) {
  if (rules::has_round_numbers(operand.view.buffer->contents)) return std::nullopt;
  const Tensor panels =
      pack_panels(operand, ShareSurvey::kWidth, Arithmetic::plain(DType::F32)).buffer->contents;
  const Tensor shares = remembered("depth shares", {panels}, [&] { return survey_shares(panels); });
  return shares.count() > 0 ? std::optional(shares) : std::nullopt;
}

std::vector<View> pack_scaled_panels(const RightOperand& operand, int64_t width,
                                     const DepthBlocks& blocks) {
  const Tensor factors = equalizer(depth_shares(operand).value());
  const Shape shape{ceil_div(operand.columns(), width), operand.depth(), width};
  return {scaled_panels(panels_recipe(operand, width, Arithmetic::plain(DType::F32)),
                        to_sizes(shape), factors, blocks),
          constant_view(factors)};
}

}  // namespace kiln::cpu
