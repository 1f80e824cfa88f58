#include "cli/commands.h"
#include "cli/open.h"
#include "cli/sizes.h"
#include "cli/text.h"

namespace kiln::cli {

void params_command(const Arguments& arguments) {
  const ModelFile file(arguments.model);
  // All targets have the same inputs and outputs, and ref generates no code.
  const bool is_plain = arguments.model.target.value_or("cpu") == "cpu";
  const graphkiln::Model model = is_plain ? file.open_on_ref() : file.open();
  for (const auto& port : model.inputs()) print("input  {}: {}", port.name, type_text(port));
  for (const auto& port : model.outputs()) print("output {}: {}", port.name, type_text(port));
}

}  // namespace kiln::cli
