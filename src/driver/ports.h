#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "import/common/source.h"

// A model's inputs and outputs, as its user sees them: each size is a number or has a name.
namespace kiln::driver {

using Ports = std::vector<Port>;
using InputShapes = std::map<std::string, std::vector<Guards::DeclaredSize>>;

Ports declared_inputs(const Source& source, const InputShapes& overrides);
Ports declared_outputs(const Source& source);
Ports inferred_outputs(const Source& source, const Flattened<Value>& values);

// The position of the input called `name`. The error lists the names that there are.
size_t find_input(const Ports& inputs, std::string_view name);

size_t find_output(const Ports& outputs, std::string_view name);

// Throws unless each input has its structure, and each tensor its element type, rank and fixed
// sizes.
void check_inputs(const Ports& inputs, const Flattened<Tensor>& given);

// The structures that every run gives `inputs`. It throws NeedsRun for a sequence or an optional.
Structures fixed_structures(const Ports& inputs);

// A port for each tensor of `inputs`, when they have these structures.
Ports tensor_ports(const Ports& inputs, const Structures& structures);

std::string quoted_names(const Ports& ports);  // "image", "scale"
std::string type_text(const Port& input);      // f32[1, 3, height]

}  // namespace kiln::driver
