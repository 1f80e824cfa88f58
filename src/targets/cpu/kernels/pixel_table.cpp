#include "targets/cpu/kernels/pixel_table.h"

namespace kiln::cpu {

PixelTable::PixelTable(Kernel& kernel, const View& image, int64_t lines, Sizes columns, Val fill)
    : k_(kernel),
      image_(image),
      columns_(std::move(columns)),
      lanes_(kernel.machine().vector_bytes / static_cast<int>(kAddressBytes)),
      line_bytes_(round_up(std::ssize(columns_), lanes_).constant() * kAddressBytes),
      outside_(kernel.filled_scratch(fill, image.shape[1])),
      table_(kernel.reserve_scratch(lines * line_bytes_)) {}

void PixelTable::set_line(Val line, const std::vector<Val>& position) const {
  const int last = image_.rank() - 1;
  Val start = k_.address(image_) + position[0] * k_.stride(image_, 0);
  Val width = k_.size(image_.shape[last]);  // becomes 0 if the whole line is outside
  for (int axis = 2; axis <= last; ++axis) {
    const Val along = position[axis - 1];
    start = start + along * k_.stride(image_, axis);
    if (axis < last) width = select(in_range(along, k_.size(image_.shape[axis])), width, 0);
  }
  for (size_t i = 0; i < columns_.size(); i += lanes_) {
    const Val columns = column_vector(i);
    k_.store(table_ + line * line_bytes_ + static_cast<int64_t>(i) * kAddressBytes,
             select(in_range(columns + position.back(), width),
                    columns * k_.stride(image_, last) + start, outside_),
             {lanes_});
  }
}

Val PixelTable::address(Val line, Val column) const {
  return k_.load(DType::I64, table_ + line * line_bytes_ + column * kAddressBytes);
}

Val PixelTable::column_vector(size_t first) const {
  Val columns = k_.typed(0, DType::I64, lanes_);
  for (int i = 0; i < lanes_ && first + i < columns_.size(); ++i) {
    columns = with_lane(columns, i, k_.typed(columns_[first + i], DType::I64));
  }
  return columns;
}

}  // namespace kiln::cpu
