#include "cli/sizes.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

std::set<std::string> names_in(const std::vector<graphkiln::Port>& inputs) {
  std::set<std::string> names;
  for (const graphkiln::Port& input : inputs) {
    if (!input.shape) continue;
    for (const graphkiln::Dim& dim : *input.shape) {
      if (const auto* name = std::get_if<std::string>(&dim)) names.insert(*name);
    }
  }
  return names;
}

}  // namespace

SymbolicSizes::SymbolicSizes(const std::vector<graphkiln::Port>& inputs,
                             const std::vector<std::string>& settings,
                             std::map<std::string, int64_t> wishes)
    : wishes_(std::move(wishes)) {
  for (const std::string& setting : settings) {
    const auto [name, text] = parse_setting(setting, "--size", "batch=4");
    check_size_name(inputs, name, "--size " + setting);
    const std::optional<int64_t> value = parse_integer(text);
    if (!value || *value < 0) fail("--size {}: a size is a whole number, from 0", setting);
    values_[name] = *value;
  }
}

void SymbolicSizes::learn(const graphkiln::Port& input, const Sizes& sizes) {
  if (!input.shape || input.shape->size() != sizes.size()) return;  // the run will refuse it
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (const auto* name = std::get_if<std::string>(&(*input.shape)[axis])) {
      values_.emplace(*name, sizes[axis]);
    }
  }
}

Sizes SymbolicSizes::resolve(const graphkiln::Port& input, const Sizes& defaults) {
  Sizes sizes;
  for (const graphkiln::Dim& dim : shape_of(input)) {
    if (const auto* number = std::get_if<int64_t>(&dim)) {
      sizes.push_back(*number);
      continue;
    }
    const auto& name = std::get<std::string>(dim);
    if (const auto wish = wishes_.find(name); wish != wishes_.end()) values_.insert(*wish);
    const auto [entry, is_new] = values_.emplace(name, defaults[sizes.size()]);
    if (is_new) note("size {0} = {1}; change it with --size {0}=N", entry->first, entry->second);
    sizes.push_back(entry->second);
  }
  return sizes;
}

std::string type_text(const graphkiln::Port& port) {
  const auto spell = [](const graphkiln::Dim& dim) {
    return std::visit([](const auto& size) { return format("{}", size); }, dim);
  };
  const std::string map = port.key_dtype ? format("map from {} to ", name(*port.key_dtype)) : "";
  return format("{}{}{}[{}]", port.is_optional ? "optional " : "",
                port.is_sequence ? "sequence of " : map, port.dtype ? name(*port.dtype) : "?",
                port.shape ? join(*port.shape, spell) : "...");
}

std::string quoted_names(const std::vector<graphkiln::Port>& ports) {
  if (ports.empty()) return "none";
  return join(ports, [](const graphkiln::Port& port) { return format("\"{}\"", port.name); });
}

const graphkiln::Port& port_called(const std::vector<graphkiln::Port>& inputs,
                                   const std::string& name) {
  const auto port = std::ranges::find(inputs, name, &graphkiln::Port::name);
  if (port == inputs.end()) {
    fail("there is no input \"{}\"; the model takes {}", name, quoted_names(inputs));
  }
  return *port;
}

void check_size_name(const std::vector<graphkiln::Port>& inputs, const std::string& name,
                     const std::string& flag) {
  const std::set<std::string> names = names_in(inputs);
  if (names.contains(name)) return;
  fail("{}: there is no symbolic size \"{}\"; the inputs have {}", flag, name,
       names.empty() ? "none" : join(names, std::identity()));
}

const std::vector<graphkiln::Dim>& shape_of(const graphkiln::Port& input) {
  if (!input.shape) {
    fail("input \"{0}\" has no declared shape; give one with --input-shape {0}=1,3,...",
         input.name);
  }
  return *input.shape;
}

}  // namespace kiln::cli
