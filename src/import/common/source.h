#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ops/builder.h"
#include "ops/random_stream.h"

namespace kiln {

// The tensors that stand for a value: for strings, their spans and pool (ops/string_tensor.h); for
// a map, its numbers and then its keys. A matrix of numbers is a map for each row, on the same
// keys.
enum class Content : uint8_t { Numbers, Strings, MapFromIntegers, MapFromStrings };

struct PortQuantization {
  double scale;
  int64_t zero_point;
};

// An input or output, as the model declares it. A sequence has the type of its tensors, and other
// content that of its first.
struct Port {
  std::string name;
  std::optional<DType> dtype;  // inputs always have one
  Guards::DeclaredShape shape;
  bool is_sequence = false;
  bool is_optional = false;
  Content content = Content::Numbers;
  std::optional<PortQuantization> quantization;
};

// How the tensors of a plan stand for an output whose structure only the run tells.
enum class Packing : uint8_t {
  None,
  Cases,    // a tensor: one for each rank that it may have, and then a Bool flag for each
  Stacked,  // a sequence: its tensors along a new first axis
  Ragged,   // a sequence: all elements, and a table of each tensor's start and shape
};

// What a port holds in one run: a tensor, a sequence, or, as an absent optional, nothing.
struct Structure {
  bool is_sequence = false;
  size_t count = 1;  // of tensors
  Content content = Content::Numbers;
  Packing packing = Packing::None;

  bool is_none() const { return !is_sequence && count == 0; }
  friend bool operator==(const Structure&, const Structure&) = default;
};

using Structures = std::vector<Structure>;

// What a list of ports holds. Graphs and plans see only the tensors.
template <class T>
struct Flattened {
  std::vector<T> tensors;
  Structures structures;

  void add(const std::vector<T>& more, bool is_sequence, Content content = Content::Numbers) {
    tensors.insert(tensors.end(), more.begin(), more.end());
    structures.push_back({is_sequence, more.size(), content});
  }

  // Calls visit(index, structure, tensors) for each port.
  template <class Visit>
  void for_each(Visit visit) const {
    std::span<const T> rest = tensors;
    for (size_t index = 0; index < structures.size(); ++index) {
      visit(index, structures[index], rest.first(structures[index].count));
      rest = rest.subspan(structures[index].count);
    }
  }
};

// Tensor names at which to cut the model. Empty lists stand for the model's own.
struct Cut {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string signature;  // of a SavedModel; empty for its default
};

class Source;

// A model that changes variables of its own, with those as its last inputs and its last outputs.
struct StatefulSource {
  std::shared_ptr<const Source> source;
  Tensors first;  // the values from which they start
};

// A decoded model file, all of whose operators are supported. It needs the files that it came
// from only for the elements of large tensors.
class Source {
 public:
  virtual ~Source() = default;

  virtual const std::vector<Port>& inputs() const = 0;
  virtual const std::vector<Port>& outputs() const = 0;
  // What the model lists as inputs but has values for, unless a cut makes it one of inputs().
  virtual std::set<std::string> constant_inputs() const = 0;

  // Builds what the outputs need. It is called again for each specialisation.
  virtual Flattened<Value> lower(Builder& b, const Flattened<Value>& inputs,
                                 const RandomStreams& streams) const = 0;

  // In lower(), variables start afresh. Nothing stands for a model that has none.
  virtual std::optional<StatefulSource> stateful() const { return std::nullopt; }
};

}  // namespace kiln
