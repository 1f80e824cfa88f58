#include <algorithm>
#include <cmath>
#include <limits>

#include "api/debug.h"
#include "base/error.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/session.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

// The 16-bit floats get a few of their own rounding steps, and int8 what calibration allows.
double default_tolerance(DType dtype, const Arguments& arguments) {
  if (arguments.int8) return 0.1;
  const std::optional<std::string>& precision = arguments.model.precision;
  if (dtype == DType::BF16 || precision == "bf16") return 3e-2;
  return dtype == DType::F16 || precision == "f16" ? 4e-3 : 1e-3;
}

// How far each element is from the wanted one, as a share of the largest finite wanted magnitude.
// Integers, NaNs and infinities are either the same, or infinitely far.
std::vector<double> errors_of(const Tensor& got, const Tensor& want) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::vector<double> errors(want.count());
  if (!is_float(want.dtype())) {
    std::ranges::transform(got.integers(), want.integers(), errors.begin(),
                           [](int64_t a, int64_t b) { return a == b ? 0 : kInfinity; });
    return errors;
  }
  const std::vector<double> wanted = want.doubles();
  double scale = std::numeric_limits<float>::min();
  for (const double value : wanted) {
    if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
  }
  std::ranges::transform(got.doubles(), wanted, errors.begin(), [&](double a, double b) {
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0.0;
    return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) / scale : kInfinity;
  });
  return errors;
}

double limit_for(const Tensor& want, const Arguments& arguments) {
  return arguments.tolerance.value_or(default_tolerance(want.dtype(), arguments));
}

std::vector<double> errors_of(const StringArray& got, const StringArray& want) {
  std::vector<double> errors(want.strings.size());
  std::ranges::transform(got.strings, want.strings, errors.begin(),
                         [](const auto& a, const auto& b) { return a == b ? 0 : HUGE_VAL; });
  return errors;
}

// Prints the verdict on one output, and returns whether it agrees.
bool compare(const Array& output, const Elements& want, const Arguments& arguments) {
  const auto& [name, got, in_sequence] = output;
  if (type_text(got) != type_text(want)) {
    print("{}: DIFFERS: {}, but ref gives {}", name, type_text(got), type_text(want));
    return false;
  }
  const auto* numbers = std::get_if<Tensor>(&want);
  const double limit = numbers != nullptr ? limit_for(*numbers, arguments) : 0;
  const std::vector<double> errors =
      numbers != nullptr ? errors_of(std::get<Tensor>(got), *numbers)
                         : errors_of(std::get<StringArray>(got), std::get<StringArray>(want));
  const auto worst = std::ranges::max_element(errors);
  if (errors.empty() || *worst <= limit) {
    print("{}: agrees, within {:.2g} of its largest magnitude", name, errors.empty() ? 0 : *worst);
    return true;
  }
  const int64_t index = worst - errors.begin();
  print("{}: DIFFERS in {} of {}; at {} it is {}, but ref gives {}", name,
        std::ranges::count_if(errors, [&](double error) { return error > limit; }),
        counted(errors.size(), "element"), to_string(unravel(index, sizes_of(want))),
        element_text(got, index), element_text(want, index));
  return false;
}

Arrays reference_outputs(const Session& session) {
  const graphkiln::Model reference = session.file().open_on_ref();
  const Progress progress("running on ref");
  return to_arrays(session.run(reference));
}

void print_culprit(const Session& session, const Arguments& arguments) {
  const auto agrees = [&](const Tensor& got, const Tensor& want) {
    const auto is_small = [limit = limit_for(want, arguments)](double e) { return e <= limit; };
    return got.type() == want.type() && std::ranges::all_of(errors_of(got, want), is_small);
  };
  const std::optional<std::string> culprit = [&] {
    const Progress progress("bisecting");
    return graphkiln::debug::bisect(session.model(), session.inputs(),
                                    [&](const Tensors& results, const Tensors& wanted) {
                                      return std::ranges::equal(results, wanted, agrees);
                                    });
  }();
  print("first to depart from ref: {}", culprit.value_or("nothing, when compiled again"));
}

// Prints the verdicts, and returns what is wrong, if anything.
std::optional<std::string> find_difference(const Arrays& outputs, const Arrays& wanted,
                                           const Arguments& arguments) {
  if (outputs.size() != wanted.size()) {
    return format("gives {}, but ref gives {}", counted(outputs.size(), "tensor"), wanted.size());
  }
  int differing = 0;
  for (size_t index = 0; index < wanted.size(); ++index) {
    if (!compare(outputs[index], wanted[index].elements, arguments)) ++differing;
  }
  if (differing == 0) return std::nullopt;
  return format("differs from ref in {} of {}", differing, counted(wanted.size(), "output"));
}

}  // namespace

void verify_command(const Arguments& arguments) {
  const double tolerance = arguments.tolerance.value_or(0);
  if (!std::isfinite(tolerance) || tolerance < 0) fail("--tolerance must be a number, from 0");

  const Session session(arguments);
  const auto difference = find_difference(session.outputs(), reference_outputs(session), arguments);
  if (!difference) return;
  if (arguments.bisect) print_culprit(session, arguments);
  fail("{}: {} {}", arguments.model.path, arguments.model.target.value_or("the compiled model"),
       *difference);
}

}  // namespace kiln::cli
