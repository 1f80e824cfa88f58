#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/condition.h"
#include "ir/tensor.h"

namespace kiln {

// Thrown where import needs what only a run can tell, and there is no run to look at yet.
// It is no Error, so that no context is added to it and nothing mistakes it for a bad model.
struct NeedsRun {};

// The symbols of one compilation, and what it takes for granted about its inputs. A run for which
// the guards do not hold is compiled again, with that run as the example.
class Guards {
 public:
  // The most elements of an input on whose value a compilation may depend.
  static constexpr int64_t kSmallInput = 1024;

  Guards() = default;
  explicit Guards(const Tensors& example);  // borrowed until forget_example()
  void forget_example();

  // Takes nothing for granted, and throws NeedsRun rather than guess. An import that fails under
  // these fails for every input.
  static Guards without_assumptions();
  bool may_assume() const { return may_assume_; }

  // Whether sizes were found not to fit, for which an assumption may be to blame.
  void note_misfit() { has_misfit_ = true; }
  bool may_explain_failure() const { return has_misfit_ && !had_example_ && !always_match(); }

  // Declares the next input, and returns its shape. A size of the input is a number, or a name,
  // which may be empty. Names become symbols that are assumed to be at least 1, and one name is
  // assumed to be one size, unless the example shows otherwise. An unknown rank needs an example.
  struct DeclaredSize {
    std::optional<int64_t> number;
    std::string name;
    // As a decoder's past is at first. It is then not assumed to be at least 1.
    bool may_be_empty = false;
  };
  using DeclaredShape = std::optional<std::vector<DeclaredSize>>;
  Shape add_input(const DeclaredShape& declared);

  // A symbol for one element of a small integer input.
  Dim input_element(int input, int64_t element, int64_t min = INT64_MIN, int64_t max = INT64_MAX);
  // A symbol that a step will bind. If its name is taken, it gets a suffix.
  Dim new_symbol(std::string name, int64_t min = 0, int64_t max = kMaxSize);

  // These record their answer as a guard. Their arguments depend on the inputs alone.
  bool decide(const Condition& condition, bool guess);  // the guess stands if there is no example
  int64_t value_of(const Dim& dim);                     // these two may throw NeedsRun
  Tensor input_value(int input);

  // Whether the example, if there is one, contradicts `condition`. It records nothing.
  bool example_violates(const Condition& condition) const;
  // The value of `dim`, if it is constant or the example tells. It records nothing either.
  std::optional<int64_t> example_value(const Dim& dim) const;

  // If the guards hold for `inputs`: a place for every symbol, with those of the inputs bound.
  std::optional<Bindings> match(const Tensors& inputs) const;
  bool reads_elements(size_t input) const {
    return inputs_[input].value || !inputs_[input].elements.empty();
  }
  // Whether they hold for any inputs of the declared shapes, so that none needs another
  // compilation.
  bool always_match() const;

 private:
  struct Axis {
    Dim size;        // a constant or a symbol
    int binds = -1;  // the symbol's id, if this is the first axis to have it
  };
  struct Element {
    int64_t index;
    Dim symbol;
  };
  struct Input {
    std::vector<Axis> axes;
    std::vector<Element> elements;
    std::optional<Tensor> value;

    bool match(const Tensor& tensor, Bindings& bindings) const;
  };

  Axis add_axis(const DeclaredSize& declared, int axis, std::optional<int64_t> seen);
  Dim add_symbol(Symbol symbol, int64_t value_in_example);
  void record(const Condition& condition);

  std::optional<Tensors> example_;
  bool had_example_ = false;
  bool may_assume_ = true;
  bool has_misfit_ = false;
  Bindings example_bindings_;  // it has a place for every symbol, even without an example
  std::vector<Input> inputs_;
  std::vector<Condition> conditions_;
  std::unordered_set<std::string> spelled_conditions_;
  std::unordered_map<std::string, Shape> declared_symbols_;
  std::unordered_set<std::string> symbol_names_;
};

}  // namespace kiln
