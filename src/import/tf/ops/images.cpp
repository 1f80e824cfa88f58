#include "import/tf/ops/images.h"

#include "compose/shapes.h"

namespace kiln::tf {

Expr images_input(const Node& node, Builder& b) {
  const Expr images(b, node.input(0));
  if (images.rank() != 4)
    fail("the images have shape {}, but need 4 axes", to_string(images.shape()));
  return images;
}

Shape height_and_width(Builder& b, std::string_view name, Value size) {
  require_shape(b, name, size, {2});
  const Shape sizes = b.dims(size);
  b.require(at_least(min(sizes[0], sizes[1]), 1),
            format("{} {} must be positive", name, placeholders(sizes)), sizes);
  return sizes;
}

}  // namespace kiln::tf
