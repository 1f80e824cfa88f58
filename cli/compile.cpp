#include "cli/commands.h"
#include "cli/session.h"
#include "cli/text.h"

namespace kiln::cli {

void compile_command(const Arguments& arguments) {
  const bool needs_run =
      arguments.exhaustive_tune || arguments.int8 || !arguments.inputs.files.empty();
  const graphkiln::Model model =
      needs_run ? Session(arguments).model() : ModelFile(arguments.model).open();
  if (model.compile_count() > 0) {
    print("compiled {}", arguments.model.path);
  } else {
    note("this model is compiled on its first run; give inputs with -i to do that now");
  }
  save_model(model, arguments.output);
}

}  // namespace kiln::cli
