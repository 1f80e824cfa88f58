#include "api/debug.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/open.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

driver::Stage parse_stage(const std::string& stage) {
  if (stage == "import") return driver::Stage::Import;
  if (stage == "simplify") return driver::Stage::Simplify;
  if (stage == "fuse") return driver::Stage::Fuse;
  fail("there is no stage \"{}\"; use import, simplify or fuse", stage);
}

}  // namespace

void read_command(const Arguments& arguments) {
  using graphkiln::debug::Notation;
  Arrays example;
  const std::string text = graphkiln::debug::read(
      arguments.model.path, ModelFile(arguments.model).options(), parse_stage(arguments.stage),
      arguments.graphviz ? Notation::Graphviz : Notation::Text,
      [&](const std::vector<graphkiln::Port>& inputs) {
        example = make_inputs(inputs, arguments);
        return to_values(example);
      });
  if (!arguments.output.empty()) return write_text(arguments.output, text);
  std::fputs(text.c_str(), stdout);
}

}  // namespace kiln::cli
