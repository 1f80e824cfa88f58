#include "cli/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "api/dtype.h"
#include "base/download.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "cli/dims.h"
#include "cli/image.h"
#include "cli/npy.h"
#include "cli/npz.h"
#include "cli/sizes.h"
#include "cli/text.h"

namespace kiln::cli {
namespace {

using graphkiln::Port;

// A multiple of 32, as networks that halve an image five times need.
constexpr int64_t kDefaultSize = 64;

// An input of strings gets whole numbers, spelled out.
Elements made_up(const Port& port, const std::function<Tensor(DType)>& make) {
  if (port.dtype != graphkiln::DType::String) return make(to_internal(port.dtype.value()));
  const Tensor numbers = make(DType::I64);
  StringArray array{numbers.sizes()};
  for (const int64_t number : numbers.integers()) array.strings.push_back(std::to_string(number));
  return array;
}

// Integers are often indices or masks, for which only the smallest are sure to be valid.
Tensor random_tensor(DType dtype, const Sizes& sizes, std::mt19937_64& random) {
  std::vector<double> values(element_count(sizes));
  for (double& value : values) {
    value = is_float(dtype) ? std::ldexp(random() >> 11, -53) : static_cast<double>(random() % 2);
  }
  return Tensor::from_doubles(dtype, sizes, values);
}

class InputMaker {
 public:
  InputMaker(const std::vector<Port>& ports, const Arguments& arguments)
      : ports_(ports),
        arguments_(arguments.inputs),
        symbols_(ports, arguments.inputs.sizes, DimFlags(arguments.model.dims).run_sizes(ports)) {}

  Arrays make() && {
    // Files with a name go first, so that those without one take the inputs that are left.
    std::vector<std::string> unnamed;
    for (const std::string& file : arguments_.files) {
      const size_t sign = file.find('=');
      if (sign == std::string::npos || access(file.c_str(), F_OK) == 0) {
        unnamed.push_back(file);
      } else {
        read(file.substr(sign + 1), &port_called(ports_, file.substr(0, sign)));
      }
    }
    for (const std::string& path : unnamed) read(path, nullptr);

    for (const std::string& name : arguments_.zeros) fill(port_called(ports_, name), 0);
    for (const std::string& name : arguments_.ones) fill(port_called(ports_, name), 1);

    std::mt19937_64 random(arguments_.seed);
    for (const Port& port : ports_) {
      if (!is_given(port) && arguments_.may_generate) generate(port, random);
    }
    return std::move(arrays_);
  }

 private:
  void read(const std::string& path, const Port* named) {
    with_context([&] { return path; }, [&] { read_file(path, named); });
  }

  void read_file(const std::string& path, const Port* named) {
    const MappedFile file(path);
    reject_failed_download(file.bytes());
    if (is_npz(file.bytes())) {
      if (named != nullptr) fail("a .npz file names its own arrays; give it without NAME=");
      for (Array& array : read_npz(path))
        add(port_called(ports_, array.name), std::move(array.elements));
      return;
    }
    const Port& port = named != nullptr ? *named : next_port();
    add(port, is_npy(file.bytes()) ? decode_npy(file.bytes())
                                   : image_input(file.bytes(), port, symbols_, arguments_.scale));
  }

  Sizes sizes_for(const Port& port) {
    Sizes defaults(shape_of(port).size(), kDefaultSize);
    if (defaults.size() > 1) defaults.front() = 1;  // the batch
    return symbols_.resolve(port, defaults);
  }

  void fill(const Port& port, double value) {
    const Sizes sizes = sizes_for(port);
    const std::vector<double> values(element_count(sizes), value);
    add(port,
        made_up(port, [&](DType dtype) { return Tensor::from_doubles(dtype, sizes, values); }));
  }

  void generate(const Port& port, std::mt19937_64& random) {
    const Sizes sizes = sizes_for(port);
    const auto draw = [&](DType dtype) { return random_tensor(dtype, sizes, random); };
    Elements elements = with_context([&] { return format("input \"{}\"", port.name); },
                                     [&] { return made_up(port, draw); });
    note("input \"{}\": generated {}", port.name, type_text(elements));
    add(port, std::move(elements));
  }

  void add(const Port& port, Elements elements) {
    if (port.key_dtype)
      fail("input \"{}\" is a map, which only Python, C++ and C can give", port.name);
    const auto* bits = std::get_if<Tensor>(&elements);
    const bool takes_numbers = port.dtype && port.dtype != graphkiln::DType::String;
    if (takes_numbers && is_storage_only(to_internal(*port.dtype)) && bits != nullptr &&
        bits->dtype() == DType::U8) {
      elements = Tensor(to_internal(*port.dtype), bits->sizes(), bits->data(), nullptr).clone();
    }
    if (!port.is_sequence) {
      if (is_given(port)) fail("input \"{}\" is given twice", port.name);
      symbols_.learn(port, sizes_of(elements));
    }
    arrays_.push_back({port.name, std::move(elements), port.is_sequence});
  }

  bool is_given(const Port& port) const {
    return std::ranges::find(arrays_, port.name, &Array::name) != arrays_.end();
  }

  bool is_filled(const Port& port) const {
    return std::ranges::count(arguments_.zeros, port.name) +
               std::ranges::count(arguments_.ones, port.name) >
           0;
  }

  const Port& next_port() const {
    for (const Port& port : ports_) {
      if (!is_given(port) && !is_filled(port)) return port;
    }
    fail("no input is left for this file; the model takes {}", quoted_names(ports_));
  }

  const std::vector<Port>& ports_;
  const InputArguments& arguments_;
  SymbolicSizes symbols_;
  Arrays arrays_;
};

}  // namespace

Arrays make_inputs(const std::vector<Port>& ports, const Arguments& arguments) {
  if (!std::isfinite(arguments.inputs.scale.value_or(1))) fail("--scale must be a finite number");
  return InputMaker(ports, arguments).make();
}

}  // namespace kiln::cli
