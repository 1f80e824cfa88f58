#include <utility>

#include "api/debug.h"
#include "cli/commands.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

void print_markdown() {
  print("# Operators\n");
  print(
      "`graphkiln ops --markdown > docs/operators.md` writes this page. Each operator is "
      "supported");
  print("from the opset shown. [ONNX models](onnx.md) says what is refused.");
  std::optional<std::string> section;
  for (const auto& [domain, name, since] : graphkiln::debug::operators()) {
    if (std::exchange(section, domain) != domain) {
      print("\n## {}\n\n| operator | from opset |\n|---|---|", domain.empty() ? "ai.onnx" : domain);
    }
    print("| {} | {} |", name, since);
  }
}

}  // namespace

void ops_command(const Arguments& arguments) {
  if (arguments.markdown) return print_markdown();
  for (const auto& [domain, name, since] : graphkiln::debug::operators()) {
    print("{}{}{}", domain, domain.empty() ? "" : ".", name);
  }
}

}  // namespace kiln::cli
