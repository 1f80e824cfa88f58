#include "driver/int8/report.h"

#include <algorithm>

#include "base/format.h"

namespace kiln::driver {
namespace {

const OutputError& worst(std::span<const OutputError> outputs) {
  return *std::ranges::max_element(outputs, {}, [](const auto& x) { return x.error.value(); });
}

size_t float_layers(const Calibration& calibration) {
  return std::ranges::count_if(calibration.layers, [](const auto& x) { return !x.second.is_int8; });
}

std::string over_budget(const OutputError& output, double max_error) {
  const auto& [name, error] = output;
  const std::string miss = format(
      R"(With every layer in int8, output "{}" has an error of {:.3g}, and the budget is {}.)",
      name, error.value(), max_error);
  if (error.saw_another_shape()) {
    return miss +
           " Its shape changes, which counts as wholly wrong: end the model before the step that "
           "selects, such as an NMS, or set the budget to inf and check the results yourself.";
  }
  return miss + (error.is_of_floats() ? "" : " That is the share of its elements that differ.") +
         " A larger budget, or inf for none, trades accuracy for speed.";
}

}  // namespace

double worst_error(std::span<const OutputError> outputs) {
  return outputs.empty() ? 0 : worst(outputs).error.value();
}

std::string explain(const Calibration& chosen, const Calibration& all_int8,
                    std::span<const OutputError> outputs, double max_error) {
  std::string note;
  const auto say = [&](const std::string& text) { note += note.empty() ? text : " " + text; };
  if (const size_t count = float_layers(chosen); count == chosen.layers.size()) {
    say(format("{0} of {0} layers stayed in float, so the model is no faster than before.", count));
  } else if (count > 0) {
    say(format("{} of {} layers stayed in float.", count, chosen.layers.size()));
  }
  if (const size_t count = float_layers(all_int8); count > 0) {
    say(format("The samples give {} of them nothing but zeros.", count));
  }
  if (all_int8.error > max_error) say(over_budget(worst(outputs), max_error));
  for (const auto& [name, error] : outputs) {
    if (error.saw_elements()) continue;
    say(format(R"(Output "{}" is empty on every sample, so its error is not known.)", name));
  }
  return note;
}

}  // namespace kiln::driver
