#include "cli/arrays.h"

#include <map>

#include "api/dtype.h"

namespace kiln::cli {

graphkiln::Values to_values(const Arrays& arrays) {
  graphkiln::Values values;
  std::map<std::string, std::vector<graphkiln::Tensor>> sequences;
  for (const auto& [name, tensor, in_sequence] : arrays) {
    const auto view = graphkiln::Tensor::view(graphkiln::to_public(tensor.dtype()), tensor.sizes(),
                                              tensor.data());
    if (in_sequence) {
      sequences[name].push_back(view);
    } else {
      values.add(name, view);
    }
  }
  for (const auto& [name, views] : sequences) values.add(name, graphkiln::Value::sequence(views));
  return values;
}

Arrays to_arrays(const graphkiln::Values& values) {
  Arrays arrays;
  const auto add = [&](const std::string& name, const graphkiln::Tensor& tensor) {
    const auto owner = std::make_shared<graphkiln::Tensor>(tensor);
    arrays.push_back(
        {name, Tensor(to_internal(owner->dtype()), owner->shape(), owner->bytes().data(), owner)});
  };
  for (const auto& [name, value] : values) {
    if (value.is_tensor()) add(name, value.tensor());
    if (!value.is_sequence()) continue;
    int index = 0;
    for (const graphkiln::Tensor& tensor : value.tensors())
      add(format("{}.{}", name, index++), tensor);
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
