#include "ops/host_call.h"

#include <algorithm>

#include "base/error.h"

namespace kiln {

void HostCall::fields(Fields& f) const {
  f.add("function", name);
  for (const Type& result : results) f.add(kiln::name(result.dtype), result.shape);
}

Types HostCall::infer(const Types& /*inputs*/) const { return results; }

void HostCall::evaluate(Evaluation& e) const {
  const Tensors given = (*function)(e.inputs());
  if (given.size() != results.size())
    fail("its function gives {} results, but its types are for {}", given.size(), results.size());
  Shape unbound = symbols;
  for (size_t i = 0; i < given.size(); ++i) {
    const auto& [dtype, shape] = results[i];
    const bool has_rank = given[i].rank() == results[i].rank();
    for (size_t axis = 0; has_rank && axis < shape.size(); ++axis) {
      if (std::erase(unbound, shape[axis]) > 0) e.bind(shape[axis], given[i].sizes()[axis]);
    }
    if (given[i].dtype() != dtype || !has_rank || given[i].sizes() != e.sizes(shape)) {
      fail("its function gives {} as result {}, but its types say {}", to_string(given[i].type()),
           i, to_string(has_rank ? Type{dtype, to_shape(e.sizes(shape))} : results[i]));
    }
    // The function may keep what it gives, or give a view of an input.
    std::copy_n(given[i].data(), given[i].byte_count(), e.output(i).mutable_data());
  }
}

}  // namespace kiln
