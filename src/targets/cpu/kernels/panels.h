#pragma once

#include "ir/deferred.h"
#include "targets/common/contraction.h"
#include "targets/cpu/kernels/arithmetic.h"

// The right operand of a matrix product, cut into panels of a few vectors' width that a register
// tile reads from start to end.
namespace kiln::cpu {

// The offset of each position along `axes` of a constant view, in row-major order.
Sizes offsets_along(const View& view, const Axes& axes);

// A constant operand as [batch x panel, step, `width`, group], with zeros past the last column and
// past the depth. This and the next are deferred.
View pack_panels(const RightOperand& operand, int64_t width, const Arithmetic& arithmetic);
Recipe panels_recipe(const RightOperand& operand, int64_t width, const Arithmetic& arithmetic);

// The sum of each column of a constant i8 or i16 operand, as i32 [batch, panel, `width`].
View column_sums(const RightOperand& operand, int64_t width);

// Emits `body` for a whole panel, and again for a last one that `count` columns do not fill.
void with_columns_of(Kernel& k, Val panel, const Dim& count, int64_t width,
                     const std::function<void(const std::vector<Lanes>&)>& body);

// Code that packs one panel at `destination`, as [step, `width`, group].
void emit_pack_panel(Kernel& k, const RightOperand& operand, const Encoding& encoding,
                     const Arithmetic& arithmetic, Val batch, Val first_column,
                     const std::vector<Lanes>& columns, int64_t width, Val destination);

}  // namespace kiln::cpu
