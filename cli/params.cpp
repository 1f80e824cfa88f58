#include "cli/commands.h"
#include "cli/session.h"
#include "cli/text.h"

namespace kiln::cli {

void params_command(const Arguments& arguments) {
  graphkiln::Options options = to_options(arguments.model);
  // Both have the same inputs and outputs, and ref generates no code.
  if (options.target == "cpu") options.target = "ref";
  const graphkiln::Model model = graphkiln::compile(arguments.model.path, options);
  for (const auto& port : model.inputs()) print("input  {}: {}", port.name, type_text(port));
  for (const auto& port : model.outputs()) print("output {}: {}", port.name, type_text(port));
}

}  // namespace kiln::cli
