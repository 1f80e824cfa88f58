// TensorArray and TensorList operators. A TensorArray's state travels in its flow value, so its
// handle goes unread.
#include "compose/expr.h"
#include "compose/shapes.h"
#include "import/tf/registry.h"
#include "import/tf/tensor_list.h"

namespace kiln::tf {
namespace {

const TensorList& list_at(const Node& node, size_t index) {
  const auto* list = node.item(index).as<TensorList>();
  if (list == nullptr)
    fail("input {} must be a list of tensors, but is {}", index, node.item(index).describe());
  return *list;
}

ShapeHint shape_attribute(const Node& node, std::string_view name = "element_shape") {
  const proto::PartialShape sizes = node.shape(name);
  return sizes ? ShapeHint(to_shape(*sizes)) : std::nullopt;
}

// The scalar -1 stands for an unknown rank.
ShapeHint shape_input(const Node& node, Builder& b, size_t index) {
  return node.input(index).rank() > 0 ? ShapeHint(node.dims(b, index)) : std::nullopt;
}

// Input 0, with the shape of elements that another input gives, if it has use for one.
TensorList list_with_shape(const Node& node, Builder& b, size_t index) {
  const TensorList& list = list_at(node, 0);
  return list.tensors().empty() ? list.hinted(shape_input(node, b, index)) : list;
}

Items array(const Node& node, Builder& b) {
  const Item state =
      TensorList(node.dtype("dtype"), 0, shape_attribute(node), node.flag("dynamic_size"))
          .resize(b, node.dim(b, 0))
          .item();
  return {state, state};
}

Value array_size(const Node& node, Builder& b) {
  return b.from_dim(list_at(node, 1).length(), DType::I32);
}

Value array_read(const Node& node, Builder& b) { return list_at(node, 2).read(b, node.input(1)); }

Value array_gather(const Node& node, Builder& b) {
  return list_at(node, 2).hinted(shape_attribute(node)).gather(b, node.input(1));
}

Values array_concat(const Node& node, Builder& b) {
  const ShapeHint rest = shape_attribute(node, "element_shape_except0");
  return list_at(node, 1).hinted(rest ? ShapeHint(joined({-1}, *rest)) : rest).concat(b);
}

Items array_write(const Node& node, Builder& b) {
  return {list_at(node, 3).write(b, node.input(1), node.input(2)).item()};
}

Items array_scatter(const Node& node, Builder& b) {
  return {list_at(node, 3).scatter(b, node.input(1), node.input(2)).item()};
}

Items array_split(const Node& node, Builder& b) {
  return {list_at(node, 3).split(b, node.input(1), node.input(2)).item()};
}

Items array_close(const Node&, Builder&) { return {}; }

TensorList empty_list(const Node& node, Builder& b, size_t shape_index) {
  return {node.dtype("element_dtype"), 0, shape_input(node, b, shape_index)};
}

Items empty(const Node& node, Builder& b) { return {empty_list(node, b, 0).item()}; }

Items reserve(const Node& node, Builder& b) {
  return {empty_list(node, b, 0).resize(b, node.dim(b, 1)).item()};
}

Items from_tensor(const Node& node, Builder&) {
  const Value x = node.input(0);
  if (x.rank() == 0) fail("a scalar cannot be taken apart into the elements of a list");
  return {TensorList(x.dtype(), 0, std::nullopt).holding({x}).item()};
}

// With a length of -1, the list is as long as the indices need.
Items scatter(const Node& node, Builder& b) {
  const Dim length = node.input_count() > 3 ? node.dim(b, 3) : -1;
  const TensorList blank = empty_list(node, b, 2).resize(b, max(length, 0)).growing(true);
  const TensorList list = blank.scatter(b, node.input(1), node.input(0));
  b.require(either(at_most(length, -1), at_most(list.length(), length)),
            "index {} is out of range for a list of {} elements", {list.length() - 1, length});
  return {list.item()};
}

Items scatter_into(const Node& node, Builder& b) {
  return {list_at(node, 0).growing(true).scatter(b, node.input(2), node.input(1)).item()};
}

Items split(const Node& node, Builder& b) {
  return {empty_list(node, b, 1).growing(true).split(b, node.input(0), node.input(2)).item()};
}

Items set_item(const Node& node, Builder& b) {
  const TensorList list = list_at(node, 0).growing(node.flag("resize_if_index_out_of_bounds"));
  return {list.write(b, node.input(1), node.input(2)).item()};
}

Items push_back(const Node& node, Builder& b) {
  const TensorList list = list_at(node, 0).growing(true);
  return {list.write(b, b.from_dim(list.length()), node.input(1)).item()};
}

Items pop_back(const Node& node, Builder& b) {
  const TensorList list = list_with_shape(node, b, 1);
  b.require(at_least(list.length(), 1), "cannot take an element from an empty list");
  const Dim last = list.length() - 1;
  return {list.resize(b, last).item(), list.read(b, b.from_dim(last))};
}

Items resize(const Node& node, Builder& b) {
  return {list_at(node, 0).resize(b, node.dim(b, 1)).item()};
}

Value get_item(const Node& node, Builder& b) {
  return list_with_shape(node, b, 2).read(b, node.input(1));
}

Value gather(const Node& node, Builder& b) {
  return list_with_shape(node, b, 2).gather(b, node.input(1));
}

Value stack(const Node& node, Builder& b) {
  const TensorList list = list_with_shape(node, b, 1);
  if (const int64_t count = node.integer("num_elements", -1); count >= 0) {
    b.require(equal(list.length(), count), "the list has {} elements, but must have {}",
              {list.length(), count});
  }
  return list.stack(b);
}

Values concat(const Node& node, Builder& b) {
  if (node.input_count() > 1) return list_with_shape(node, b, 1).concat(b);
  return list_at(node, 0).hinted(shape_attribute(node)).concat(b);
}

Value length(const Node& node, Builder& b) {
  return b.from_dim(list_at(node, 0).length(), DType::I32);
}

Value element_shape(const Node& node, Builder& b) {
  const ShapeHint shape = list_at(node, 0).element_shape();
  const DType dtype = node.dtype("shape_type");
  return shape ? b.from_dims(*shape, dtype) : b.scalar(dtype, -1);
}

}  // namespace

Operators list_operators() {
  return {
      {"EmptyTensorList", empty},
      {"TensorArrayCloseV3", array_close},
      {"TensorArrayConcatV3", array_concat},
      {"TensorArrayGatherV3", array_gather},
      {"TensorArrayReadV3", array_read},
      {"TensorArrayScatterV3", array_scatter},
      {"TensorArraySizeV3", array_size},
      {"TensorArraySplitV3", array_split},
      {"TensorArrayV3", array},
      {"TensorArrayWriteV3", array_write},
      {"TensorListConcat", concat},
      {"TensorListConcatV2", concat},
      {"TensorListElementShape", element_shape},
      {"TensorListFromTensor", from_tensor},
      {"TensorListGather", gather},
      {"TensorListGetItem", get_item},
      {"TensorListLength", length},
      {"TensorListPopBack", pop_back},
      {"TensorListPushBack", push_back},
      {"TensorListReserve", reserve},
      {"TensorListResize", resize},
      {"TensorListScatter", scatter},
      {"TensorListScatterIntoExistingList", scatter_into},
      {"TensorListScatterV2", scatter},
      {"TensorListSetItem", set_item},
      {"TensorListSplit", split},
      {"TensorListStack", stack},
  };
}

}  // namespace kiln::tf
