#include "api/debug.h"
#include "cli/commands.h"
#include "cli/text.h"

namespace kiln::cli {

void ops_command(const Arguments& /*arguments*/) {
  for (const std::string& name : graphkiln::debug::operators()) print("{}", name);
}

}  // namespace kiln::cli
