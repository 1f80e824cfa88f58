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
  const auto describe = [](std::string_view kind, const graphkiln::Port& port) {
    const auto& q = port.quantization;
    print("{:6} {}: {}{}", kind, port.name, type_text(port),
          q ? format(", scale {:.7g}, zero point {}", q->scale, q->zero_point) : "");
  };
  for (const auto& port : model.inputs()) describe("input", port);
  for (const auto& port : model.outputs()) describe("output", port);
}

}  // namespace kiln::cli
