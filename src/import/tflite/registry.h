#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "import/common/importer.h"
#include "import/tflite/node.h"

// To add an operator, list it in the table of a file under ops/, with its options.
namespace kiln::tflite {

// A field of an operator's options, and the attribute that it becomes. Those of a builtin operator
// are listed in the schema's order.
struct Option {
  enum class Kind : uint8_t {
    Unused,
    Flag,
    Enum,  // as the text of its enumerator
    Integer,
    Long,
    Real,
    Text,
    Integers,
    Reals,
    Subgraph,
  };

  std::string_view name;
  Kind kind = Kind::Unused;
  int32_t otherwise = 0;
  std::vector<std::string_view> enumerators;
};

using Options = std::vector<Option>;

namespace option {

inline Option flag(std::string_view name, bool otherwise = false) {
  return {name, Option::Kind::Flag, otherwise ? 1 : 0};
}
inline Option integer(std::string_view name, int32_t otherwise = 0) {
  return {name, Option::Kind::Integer, otherwise};
}
inline Option real(std::string_view name) { return {name, Option::Kind::Real}; }
inline Option one_of(std::string_view name, std::vector<std::string_view> enumerators) {
  return {name, Option::Kind::Enum, 0, std::move(enumerators)};
}

inline constexpr std::string_view kFused = "fused_activation_function";

// With its default name, it is applied to the result for the importer.
inline Option activation(std::string_view name = kFused) {
  return one_of(name, {"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH"});
}

}  // namespace option

// An operator that does what this one of TensorFlow does.
struct TensorFlow {
  std::string_view name;
  std::string_view result_type;  // an attribute that is to hold the type of the last result
};

using Importer = BasicImporter<Node, Item>;

struct Operator {
  std::string_view name;
  std::variant<Importer, TensorFlow> import;
  Options options;
  Operands operands = Operands::Real;
  bool has_struct_options = false;  // a custom operator's are otherwise a FlexBuffer's map
};

using Operators = std::vector<Operator>;

Operators control_operators();
Operators detection_operators();
Operators math_operators();
Operators movement_operators();
Operators product_operators();
Operators recurrent_operators();
Operators window_operators();

// The converter writes an operator of TensorFlow that has no builtin as "Flex" and its name.
inline constexpr std::string_view kFlex = "Flex";
inline bool is_flex(std::string_view name) { return name.starts_with(kFlex); }

const Operator* find_operator(std::string_view name);  // or null
std::vector<std::string_view> operator_names();        // sorted, and without those of Flex

}  // namespace kiln::tflite
