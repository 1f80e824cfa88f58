#include "targets/cpu/anchors.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "ops/attention.h"
#include "ops/integer_ops.h"
#include "ops/matmul.h"
#include "targets/common/anchor_lowering.h"
#include "targets/cpu/choose.h"
#include "targets/cpu/denormals.h"
#include "targets/cpu/kernels/attention/attention.h"
#include "targets/cpu/kernels/block_matmul.h"
#include "targets/cpu/kernels/matvec.h"
#include "targets/cpu/kernels/planar_window.h"
#include "targets/cpu/kernels/window.h"
#include "targets/cpu/transposes.h"

namespace kiln::cpu {
namespace {

// With size 1 on each axis along which it only repeats, so that a copy of it stays small.
View without_repeats(View view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = 1;
  }
  return view;
}

class CpuAnchorLowering final : public AnchorLowering {
 public:
  CpuAnchorLowering(CpuGenerator& generator, ProgramBuilder& steps, const Fusion& fusion)
      : AnchorLowering(steps, fusion), generator_(generator), options_(generator.options()) {}

 private:
  const View& operand(size_t index) const { return fusion_.anchor_input(index); }

  View with_contiguous_channels(const View& x) {
    return steps_.contiguous(x, channels_last(x.rank()));
  }

  // For a kernel that is skipped in runs where `is_taken` is 0.
  View with_contiguous_rows(const View& x, const Dim& is_taken = 1) {
    if (is_taken == 1 || x.is_constant() || x.is_contiguous(x.rank() - 1))
      return steps_.contiguous(x, all_axes(x.rank()));
    return transposed_if(steps_, x, x.rank() - 1, is_taken);
  }

  void lower_matmul() override {
    const Dim takes_gemm = 1 - add_matvec();
    if (takes_gemm == 0) return;
    add_product(description("matmul"),
                as_gemm(fusion_, std::nullopt, with_contiguous_rows(operand(0), takes_gemm)),
                takes_gemm);
  }

  // Gives 1 for the runs that the kernel takes, if there is one, and otherwise 0.
  Dim add_matvec() {
    const auto choice =
        anchor_.as<MatMul>() ? choose_matvec(fusion_, options_.machine) : std::nullopt;
    if (!choice) return 0;
    const View vectors = choice->config.takes_dots
                             ? with_contiguous_rows(choice->vectors, choice->is_taken)
                             : choice->vectors;
    generator_.add_kernel(steps_, {description("matmul") + " [matvec]"}, choice->config, fusion_,
                          {choice->matrix, vectors}, choice->is_taken);
    return choice->is_taken;
  }

  void lower_weight_only_matmul(const WeightOnlyMatMul& op) override {
    add_product(description(format("{}-bit matmul", op.bits)),
                as_gemm(fusion_, std::nullopt, with_contiguous_rows(operand(0))));
  }

  void lower_attention() override {
    std::vector<View> operands;
    operands.reserve(anchor_.inputs().size() + 1);
    for (size_t i = 0; i < anchor_.inputs().size(); ++i) {
      operands.push_back(with_contiguous_rows(
          i < Attention::kFirstEdit ? operand(i) : without_repeats(operand(i))));
    }
    const auto [tiled, partials] = choose_attention(anchor_, options_.machine);
    if (tiled.queries != 0)
      generator_.add_kernel(steps_, {description("attention")}, tiled, fusion_, operands);
    if (partials[2] == 0) return;
    operands.push_back(new_view(Buffer::Kind::Temporary, {DType::F32, partials}, all_axes(5)));
    generator_.add_kernel(steps_, {"attention of few queries"}, SplitAttentionConfig{false},
                          fusion_, operands);
    generator_.add_kernel(steps_, {description("merge attention")}, SplitAttentionConfig{true},
                          fusion_, operands);
  }

  void lower_block_matmul(const BlockMatMul& op) override {
    std::vector<View> operands{with_contiguous_rows(operand(0))};
    for (size_t i = 1; i < anchor_.inputs().size(); ++i) operands.push_back(operand(i));
    const std::string kind =
        format("{}{}-bit integer matmul", op.epsilon ? "rms norm, " : "", op.bits);
    generator_.add_kernel(steps_, {description(kind)}, BlockMatMulConfig{}, fusion_,
                          std::move(operands));
  }

  void lower_conv(const Conv& given) override {
    if (fusion_.is_planar) return add_planar_window(description("conv", &given.window));
    Conv conv = given;
    const bool has_few_channels = conv.groups == 1 && operand(1).shape[1].upper() <= 4;
    const View x = has_few_channels && conv.window.size.back() > 1
                       ? absorb_padding(operand(0), conv.window)
                       : with_contiguous_channels(operand(0));
    add_product(description("conv", &conv.window), as_gemm(fusion_, conv, x));
  }

  void lower_depthwise(const Conv& conv) override {
    if (fusion_.is_planar) return add_planar_window(description("depthwise", &conv.window));
    const bool has_many_terms = element_count(conv.window.size) > kMaxDepthwiseTerms;
    if (anchor_.as<IntegerProduct>() && (is_given_zero_point(anchor_, 1) || has_many_terms))
      return lower_conv(conv);
    std::vector<View> operands{with_contiguous_channels(operand(0))};
    Axes order = all_axes(operand(1).rank());
    std::rotate(order.begin(), order.begin() + 1, order.end());
    for (View& view : pack_depthwise(steps_.contiguous(operand(1), order), operand(0).dtype(),
                                     options_.machine)) {
      operands.push_back(std::move(view));
    }
    generator_.add_kernel(steps_, {description("depthwise", &conv.window)},
                          choose_window(conv.window, Reduction::Sum, fusion_, options_.machine),
                          fusion_, std::move(operands));
  }

  void lower_pool(const Pool& pool) override {
    if (fusion_.is_planar) return add_planar_window(description(pool));
    generator_.add_kernel(steps_, {description(pool)},
                          choose_window(pool.window, pool.reduction, fusion_, options_.machine),
                          fusion_, {with_contiguous_channels(operand(0))});
  }

  void add_planar_window(const std::string& what) {
    std::vector<View> operands{with_contiguous_rows(operand(0))};
    if (anchor_.as<Conv>()) operands.push_back(flushed(with_contiguous_rows(operand(1))));
    generator_.add_kernel(steps_, {what + " [planar]"},
                          choose_planar_window(fusion_, options_.machine).value(), fusion_,
                          std::move(operands));
  }

  void add_product(const std::string& what, const Gemm& gemm, const Dim& is_taken = 1) {
    const std::string layer = layer_name(what, gemm);
    double unshared = 0;
    double& costliest_use =
        gemm.weights().is_constant() ? generator_.costliest_use(gemm.weights()) : unshared;
    const ProductConfig config = choose_product(
        gemm, options_.machine, {tuning_of(layer), layout_test(gemm), costliest_use});
    costliest_use = std::max(costliest_use, config.cycles);
    const std::optional<TinyMapChoice> tiny = choose_for_tiny_maps(config, gemm, options_.machine);
    if (tiny) add_product_kernel(what, "", gemm, tiny->config, is_taken * tiny->is_taken);
    add_product_kernel(what, layer, gemm, config,
                       tiny ? is_taken * (1 - tiny->is_taken) : is_taken);
  }

  void add_product_kernel(const std::string& what, const std::string& layer, const Gemm& gemm,
                          const ProductConfig& config, const Dim& is_taken) {
    std::vector<View> operands = pack_weights(config, gemm);
    if (!operands.empty()) generator_.note_weights(operands[0]);
    operands.insert(operands.begin(), gemm.left);
    generator_.add_kernel(steps_, {format("{} [{}]", what, config.text()), layer}, config, fusion_,
                          std::move(operands), is_taken);
  }

  std::string layer_name(const std::string& what, const Gemm& gemm) const {
    const Machine& machine = options_.machine;
    return format("{}, {} lanes, {} threads: {} of {} and {}{}", machine.cpu, machine.lanes(),
                  options_.threads, what, to_string(anchor_.input(0).type()),
                  to_string(gemm.weights().shape),
                  machine.multiplies_in_bf16  ? " in bf16"
                  : machine.multiplies_in_i16 ? " in i16"
                                              : "");
  }

  decltype(Preferences::tuned) tuning_of(const std::string& layer) const {
    return [&](const std::vector<ProductConfig>& configs) -> std::optional<size_t> {
      if (!options_.tuning) return std::nullopt;
      std::vector<std::string> texts(configs.size());
      std::ranges::transform(configs, texts.begin(), &ProductConfig::text);
      return options_.tuning(layer, texts);
    };
  }

  decltype(Preferences::has_layout) layout_test(const Gemm& gemm) const {
    return [&](const ProductConfig& config) {
      const std::vector<View> packed = pack_weights(config, gemm);
      return !packed.empty() && generator_.has_weights(packed[0]);
    };
  }

  // Moves the padding from `window` into a dense copy of `x`. Each row of the window is then one
  // stretch of memory, which matters where a single pixel is too short to loop over.
  View absorb_padding(const View& x, Window& window) {
    const Axes order = channels_last(x.rank());
    Shape before(x.rank());
    Shape shape = x.shape;
    for (int axis = 0; axis < window.rank(); ++axis) {
      before[axis + 2] = std::exchange(window.pad_before[axis], 0);
      shape[axis + 2] += before[axis + 2] + std::exchange(window.pad_after[axis], 0);
    }
    if (shape == x.shape && x.is_dense(order)) return with_contiguous_channels(x);
    View padded = new_view(Buffer::Kind::Temporary, {x.dtype(), shape}, order);
    const View zero = anchor_.as<IntegerProduct>()
                          ? operand(2)
                          : constant_view(Tensor::from_integers(x.dtype(), {}, {0}));
    steps_.pad(x, before, zero, padded);
    return padded;
  }

  CpuGenerator& generator_;
  const Options& options_;
};

}  // namespace

void lower_anchor(CpuGenerator& generator, ProgramBuilder& steps, const Fusion& fusion) {
  CpuAnchorLowering(generator, steps, fusion).lower();
}

}  // namespace kiln::cpu
