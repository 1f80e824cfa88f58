#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor.h"

namespace kiln {

using Types = std::vector<Type>;

// Collects an op's attributes as text, which serves printing, comparing and hashing.
class Fields {
 public:
  void add(std::string_view name, std::string_view text);
  void add(std::string_view name, int64_t value);
  void add(std::string_view name, const Dim& dim);
  void add(std::string_view name, const Shape& shape);
  void add(std::string_view name, const Sizes& sizes);
  void add(std::string_view name, const Axes& axes);

  const std::string& text() const { return text_; }
  const Shape& symbolic_dims() const { return symbolic_dims_; }

 private:
  std::string text_;
  Shape symbolic_dims_;
};

// Runs a node's region number `region`, in whatever form the target has given it.
using RegionRunner = std::function<Tensors(int region, const Tensors& arguments)>;

// What an op's plain evaluation reads and writes.
class Evaluation {
 public:
  Evaluation(const Tensors& inputs, const Types& result_types, Bindings& bindings,
             const RegionRunner& run_region);

  const Tensors& inputs() const { return inputs_; }
  const Tensor& input(size_t index) const { return inputs_[index]; }

  // Allocates the result on first use, so bind the symbols in its type before.
  Tensor& output(size_t index = 0);
  void set_output(size_t index, Tensor tensor);
  Tensors take_outputs();

  int64_t size(const Dim& dim) const { return dim.evaluate(bindings_); }
  Sizes sizes(const Shape& shape) const { return evaluate(shape, bindings_); }
  const Bindings& bindings() const { return bindings_; }
  void bind(const Dim& symbol, int64_t value);  // throws if outside the symbol's range

  Tensors run_region(int region, const Tensors& arguments) const;

 private:
  const Tensors& inputs_;
  const Types& result_types_;
  Bindings& bindings_;
  const RegionRunner& run_region_;
  std::vector<std::optional<Tensor>> outputs_;
};

// Holds any primitive: a struct of typed attributes with these members.
//
//   static constexpr std::string_view kName;
//   void fields(Fields&) const;         lists the attributes
//   Types infer(const Types&) const;    the type rule
//   void evaluate(Evaluation&) const;   the plain evaluation
//   Shape binds() const;                optional: the symbols that it gives values to
//   static constexpr bool kHasEffect;   optional: never folded, merged or removed
//
// A type rule rejects only what is provably wrong. Sizes that must agree may be spelled
// differently, if a check or an assumption made through the Builder ties them together.
class Op {
 public:
  template <class T>
    requires requires { T::kName; }
  Op(T op)  // NOLINT(google-explicit-constructor)
      : self_(std::make_shared<const Holder<T>>(std::move(op))) {}

  template <class T>
  const T* as() const {
    return self_->kind == &Holder<T>::tag ? &static_cast<const Holder<T>&>(*self_).op : nullptr;
  }

  std::string_view name() const { return self_->name(); }
  std::string attributes() const { return self_->fields().text(); }
  Shape symbolic_dims() const { return self_->fields().symbolic_dims(); }  // among its attributes
  Types infer(const Types& inputs) const { return self_->infer(inputs); }
  void evaluate(Evaluation& evaluation) const { self_->evaluate(evaluation); }
  Shape binds() const { return self_->binds(); }
  bool has_effect() const { return self_->has_effect(); }

 private:
  struct Interface {
    explicit Interface(const char* tag) : kind(tag) {}
    virtual ~Interface() = default;
    virtual std::string_view name() const = 0;
    virtual Fields fields() const = 0;
    virtual Types infer(const Types& inputs) const = 0;
    virtual void evaluate(Evaluation& evaluation) const = 0;
    virtual Shape binds() const = 0;
    virtual bool has_effect() const = 0;

    const char* kind;
  };

  template <class T>
  struct Holder final : Interface {
    static inline char tag = 0;  // whose address tells the type, as two types' names might not

    explicit Holder(T held) : Interface(&tag), op(std::move(held)) {}
    std::string_view name() const override { return T::kName; }
    Fields fields() const override {
      Fields listed;
      op.fields(listed);
      return listed;
    }
    Types infer(const Types& inputs) const override { return op.infer(inputs); }
    void evaluate(Evaluation& evaluation) const override { op.evaluate(evaluation); }
    Shape binds() const override {
      if constexpr (requires { op.binds(); }) return op.binds();
      return {};
    }
    bool has_effect() const override {
      if constexpr (requires { T::kHasEffect; }) return T::kHasEffect;
      return !binds().empty();
    }
    T op;
  };

  std::shared_ptr<const Interface> self_;
};

Tensors evaluate(const Op& op, const Tensors& inputs, const Types& result_types, Bindings& bindings,
                 const RegionRunner& run_region = {});

}  // namespace kiln
