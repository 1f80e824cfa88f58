#include "cli/dims.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "base/error.h"
#include "cli/sizes.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

using graphkiln::Dim;
using graphkiln::Port;
using nlohmann::json;
using Range = DimFlags::Range;

// migraphx-driver's JSON may leave its keys unquoted. Only keys are words, so all are quoted anew.
std::string with_quoted_keys(const std::string& text) {
  std::string result;
  bool in_word = false;
  for (const char c : text) {
    const bool is_letter = std::isalpha(static_cast<unsigned char>(c)) != 0;
    if (std::exchange(in_word, is_letter) != is_letter) result += '"';
    if (c != '"') result += c;
  }
  return result;
}

std::optional<Range> to_range(const json& size) {
  const json least = size.is_object() ? size.value("min", json()) : size;
  const json most = size.is_object() ? size.value("max", json()) : size;
  if (!least.is_number_unsigned() || !most.is_number_unsigned()) return std::nullopt;
  const Range range{least.get<int64_t>(), most.get<int64_t>()};
  if (range.least < 0 || range.most < range.least) return std::nullopt;
  return range;
}

// Sizes and ranges between commas, with or without brackets around them all.
std::vector<Range> parse_ranges(const std::string& text) {
  const std::string list = text.starts_with('[') ? text : format("[{}]", text);
  const json sizes = json::parse(with_quoted_keys(list), nullptr, /*allow_exceptions=*/false);
  std::vector<Range> ranges;
  for (const json& size : sizes) {
    if (const std::optional<Range> range = to_range(size)) ranges.push_back(*range);
  }
  if (sizes.is_discarded() || ranges.size() != sizes.size()) {
    fail("cannot read \"{}\"; a size is a whole number, and a range is as in {{min:1, max:4}}",
         text);
  }
  return ranges;
}

DimFlags::Ranges parse_named(const std::vector<std::string>& words, const char* flag) {
  DimFlags::Ranges named;
  const auto is_name = [](const std::string& word) { return word.starts_with('@'); };
  for (auto name = words.begin(); name != words.end();) {
    if (!is_name(*name)) fail("{0} {1}: start with a name, as in {0} @name {1}", flag, *name);
    const auto end = std::find_if(name + 1, words.end(), is_name);
    const std::string text = join(std::span(name + 1, end), std::identity(), ",");
    named[name->substr(1)] = with_context([&] { return format("{} {}", flag, *name); },
                                          [&] { return parse_ranges(text); });
    name = end;
  }
  return named;
}

// The name that a size which varies gets: its declared one, so that inputs go on sharing it.
std::string varying_name(const Port& input, size_t axis, size_t rank) {
  if (input.shape && input.shape->size() == rank) {
    if (const auto* name = std::get_if<std::string>(&(*input.shape)[axis])) return *name;
  }
  return format("{}_dim{}", input.name, axis);
}

// Only a saved model can fail this, or two flags that disagree.
void check_fits(const Port& input, const std::vector<Range>& ranges) {
  const auto fits = [](const Dim& dim, const Range& range) {
    const auto* number = std::get_if<int64_t>(&dim);
    return number == nullptr || (range.least <= *number && *number <= range.most);
  };
  if (std::ranges::equal(shape_of(input), ranges, fits)) return;
  fail("input \"{}\" was compiled as {}, which the sizes given for it do not fit", input.name,
       type_text(input));
}

}  // namespace

DimFlags::DimFlags(const DimArguments& arguments)
    : batch_(arguments.batch),
      fixed_(parse_named(arguments.input_dims, "--input-dim")),
      dynamic_(parse_named(arguments.dyn_input_dims, "--dyn-input-dim")),
      params_(parse_named(arguments.dim_params, "--dim-param")) {
  for (const auto& [name, ranges] : params_) {
    if (ranges.size() != 1) fail("--dim-param @{}: give one size or one range", name);
  }
  if (arguments.default_dyn_dim.empty()) return;
  const auto ranges = with_context([] { return "--default-dyn-dim"; },
                                   [&] { return parse_ranges(arguments.default_dyn_dim); });
  if (ranges.size() != 1) fail("--default-dyn-dim: give one range");
  default_ = ranges.front();
}

bool DimFlags::empty() const {
  return !batch_ && !default_ && fixed_.empty() && dynamic_.empty() && params_.empty();
}

// Given both, --dyn-input-dim is for the compilation, and --input-dim for the run.
const std::vector<Range>* DimFlags::shape_for(const std::string& input, bool of_run) const {
  for (const Ranges* shapes : {of_run ? &fixed_ : &dynamic_, of_run ? &dynamic_ : &fixed_}) {
    if (const auto found = shapes->find(input); found != shapes->end()) return &found->second;
  }
  return nullptr;
}

std::optional<Range> DimFlags::range_for(const std::string& size) const {
  const auto found = params_.find(size);
  return found != params_.end() ? found->second.front() : default_;
}

void DimFlags::apply(const std::vector<Port>& declared, graphkiln::Options& options) const {
  for (const auto& [name, ranges] : params_)
    check_size_name(declared, name, "--dim-param @" + name);
  for (const Port& input : declared) {
    std::vector<Dim> shape;
    if (const std::vector<Range>* ranges = shape_for(input.name, /*of_run=*/false)) {
      for (const Range& range : *ranges) {
        shape.push_back(range.is_fixed() ? Dim(range.least)
                                         : varying_name(input, shape.size(), ranges->size()));
      }
      options.input_shapes[input.name] = std::move(shape);
      continue;
    }
    if (!input.shape || options.input_shapes.contains(input.name)) continue;
    for (const Dim& dim : *input.shape) {
      shape.push_back(dim);
      const auto* name = std::get_if<std::string>(&dim);
      if (name == nullptr) continue;
      if (const std::optional<Range> range = range_for(*name)) {
        if (range->is_fixed()) shape.back() = range->least;
      } else if (batch_) {
        if (shape.size() > 1) {
          note("size {0} = {1}, from --batch; change it with --dim-param @{0} N", *name, *batch_);
        }
        shape.back() = *batch_;
      }
    }
    if (shape != *input.shape) options.input_shapes[input.name] = std::move(shape);
  }
  for (const Ranges* shapes : {&fixed_, &dynamic_}) {
    for (const auto& [name, ranges] : *shapes) port_called(declared, name);
  }
}

std::map<std::string, int64_t> DimFlags::run_sizes(const std::vector<Port>& inputs) const {
  for (const auto& [name, ranges] : fixed_) check_fits(port_called(inputs, name), ranges);
  for (const auto& [name, ranges] : dynamic_) check_fits(port_called(inputs, name), ranges);

  std::map<std::string, int64_t> sizes;
  for (const Port& input : inputs) {
    const std::vector<Range>* ranges = shape_for(input.name, /*of_run=*/true);
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name == nullptr) continue;
      const std::optional<Range> range = ranges != nullptr ? (*ranges)[axis] : range_for(*name);
      if (range && range->is_fixed()) {
        sizes[*name] = range->least;
      } else if (range) {
        sizes.emplace(*name, std::clamp(batch_.value_or(1), range->least, range->most));
      } else if (batch_ && axis == 0) {
        sizes.emplace(*name, *batch_);
      }
    }
  }
  return sizes;
}

}  // namespace kiln::cli
