#include "cli/commands.h"
#include "cli/session.h"
#include "cli/text.h"

namespace kiln::cli {

void time_command(const Arguments& arguments) {
  constexpr int kRuns = 100;
  const Session session(arguments);
  save_model(session.model(), arguments.output);
  session.print_start_up();
  const std::vector<double> times = session.time_runs(arguments.iterations.value_or(kRuns), 0, 0);
  // In migraphx-driver's words, which scripts look for.
  print("Total time: {:.6f}ms", mean(times));
}

}  // namespace kiln::cli
