#pragma once

#include <functional>
#include <memory>

#include "ir/op.h"

namespace kiln {

// Calls a function of the user's, whose results must have the types that it promised. Each of
// `symbols` stands alone as a size of a result, and takes the value that the function gives it.
struct HostCall {
  using Function = std::function<Tensors(const Tensors&)>;

  std::string name;
  std::shared_ptr<const Function> function;
  Types results;
  Shape symbols;

  static constexpr std::string_view kName = "host_call";
  void fields(Fields& f) const;
  Types infer(const Types& inputs) const;
  void evaluate(Evaluation& e) const;
  Shape binds() const { return symbols; }
  static constexpr bool kHasEffect = true;  // for all that is known of it
};

}  // namespace kiln
