#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/npz.h"
#include "cli/session.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

void print_element(const Elements& elements, int64_t index) {
  print("  {} = {}", to_string(unravel(index, sizes_of(elements))), element_text(elements, index));
}

void print_first(const Array& output, int count) {
  print("{}: {}", output.name, type_text(output.elements));
  const int64_t end = std::min<int64_t>(count, element_count(sizes_of(output.elements)));
  for (int64_t index = 0; index < end; ++index) print_element(output.elements, index);
}

void print_summary(const Array& output, int top) {
  if (std::holds_alternative<StringArray>(output.elements)) return print_first(output, top);
  const auto& tensor = std::get<Tensor>(output.elements);
  const std::vector<double> values = tensor.doubles();
  std::vector<int64_t> order;  // of the elements that are numbers
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    if (!std::isnan(values[index])) order.push_back(index);
  }
  const auto value_at = [&](int64_t index) { return values[index]; };

  std::string line = format("{}: {}", output.name, to_string(tensor.type()));
  if (!order.empty()) {
    const auto [least, greatest] = std::ranges::minmax(order, {}, value_at);
    line += format(", from {} to {}", element_text(tensor, least), element_text(tensor, greatest));
  }
  if (order.size() < values.size()) line += format(", {} NaN", values.size() - order.size());
  print("{}", line);

  const auto last = order.begin() + std::min<int64_t>(top, std::ssize(order));
  std::ranges::partial_sort(order, last, {},
                            [&](int64_t index) { return std::pair(-values[index], index); });
  for (auto index = order.begin(); index != last; ++index) print_element(tensor, *index);
}

}  // namespace

void run_command(const Arguments& arguments) {
  const Session session(arguments);
  if (arguments.binary) save_model(session.model(), arguments.output);
  if (arguments.binary || arguments.output.empty()) {
    for (const Array& output : session.outputs()) print_summary(output, arguments.top);
  } else {
    with_context([&] { return arguments.output; },
                 [&] { write_npz(arguments.output, session.outputs()); });
    for (const auto& [name, elements, in_sequence] : session.outputs()) {
      print("{}: {}, written to {}", name, type_text(elements), arguments.output);
    }
  }
  session.print_start_up();
  const std::vector<double> times = session.time_runs(arguments.iterations, 10, 1);
  print("latency: {:.3f} ms, the median of {}", percentile(times, 50),
        counted(times.size(), "run"));
}

}  // namespace kiln::cli
