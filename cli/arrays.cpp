#include "cli/arrays.h"

#include "api/dtype.h"

namespace kiln::cli {

graphkiln::Values to_values(const Arrays& arrays) {
  graphkiln::Values values;
  for (const auto& [name, tensor] : arrays) {
    values.add(name, graphkiln::Tensor::view(graphkiln::to_public(tensor.dtype()), tensor.sizes(),
                                             tensor.data()));
  }
  return values;
}

Arrays to_arrays(const graphkiln::Values& values) {
  Arrays arrays;
  for (const auto& [name, value] : values) {
    const auto owner = std::make_shared<graphkiln::Tensor>(value.tensor());
    arrays.push_back(
        {name, Tensor(to_internal(owner->dtype()), owner->shape(), owner->bytes().data(), owner)});
  }
  return arrays;
}

Sizes unravel(int64_t index, const Sizes& sizes) {
  Sizes position(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0;) {
    position[axis] = index % sizes[axis];
    index /= sizes[axis];
  }
  return position;
}

std::string element_text(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  const Tensor element(dtype, {}, tensor.data() + index * size_of(dtype), nullptr);
  if (is_float(dtype)) return format("{:.7g}", element.doubles().front());
  if (dtype == DType::U64) return std::to_string(*element.data<uint64_t>());
  return std::to_string(element.integers().front());
}

}  // namespace kiln::cli
