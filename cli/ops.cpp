#include <utility>

#include "api/debug.h"
#include "cli/commands.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

void print_markdown() {
  print("# Operators\n");
  print(
      "`graphkiln ops --markdown > docs/operators.md` writes this page. Each ONNX operator is "
      "supported");
  print("from the opset shown. The pages on [ONNX](onnx.md), [TensorFlow](tensorflow.md) and");
  print("[TensorFlow Lite](tflite.md) say what is refused.");
  std::optional<std::string> section;
  for (const auto& [domain, name, since] : graphkiln::debug::onnx_operators()) {
    if (std::exchange(section, domain) != domain) {
      print("\n## {}\n\n| operator | from opset |\n|---|---|", domain.empty() ? "ai.onnx" : domain);
    }
    print("| {} | {} |", name, since);
  }
  print("\n## TensorFlow\n");
  for (const std::string& name : graphkiln::debug::tensorflow_operators()) print("- {}", name);
  print("\n## TensorFlow Lite\n");
  for (const std::string& name : graphkiln::debug::tflite_operators()) print("- {}", name);
}

}  // namespace

void ops_command(const Arguments& arguments) {
  if (arguments.markdown) return print_markdown();
  for (const auto& [domain, name, since] : graphkiln::debug::onnx_operators()) {
    print("{}{}{}", domain, domain.empty() ? "" : ".", name);
  }
  for (const std::string& name : graphkiln::debug::tensorflow_operators())
    print("tensorflow.{}", name);
  for (const std::string& name : graphkiln::debug::tflite_operators()) print("tflite.{}", name);
}

}  // namespace kiln::cli
