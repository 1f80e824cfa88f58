#include "targets/cpu/kernel_key.h"

#include <algorithm>
#include <unordered_map>

#include "base/digest.h"
#include "base/format.h"

namespace kiln::cpu {
namespace {

Tensor only_element(const View& immediate) {
  const DType dtype = immediate.dtype();
  const std::byte* element =
      immediate.buffer->contents.data() + immediate.offset.constant() * size_of(dtype);
  return Tensor(dtype, {}, element, nullptr).clone();
}

std::shared_ptr<Buffer> stand_in_for(const View& view) {
  if (is_immediate(view)) return constant_view(only_element(view)).buffer;
  return std::make_shared<Buffer>(Buffer{Buffer::Kind::Temporary, {view.dtype(), {}}});
}

}  // namespace

KernelKey::KernelKey(std::string_view kind, Fields config, const Operands& real)
    : fields_(std::move(config)),
      stand_ins_{
          {.body = real.fusion.body, .shape = real.fusion.shape, .anchor = real.fusion.anchor}} {
  fields_.add("kind", kind);
  add_body(real.fusion);
  stand_ins_.fusion.inputs = add_views("input", real.fusion.inputs);
  stand_ins_.fusion.outputs = add_views("output", real.fusion.outputs);
  stand_ins_.views = add_views("operand", real.views);
  stand_ins_.tables = add_views("table", real.tables);
  add_symbols();
}

void KernelKey::add_body(const Fusion& fusion) {
  std::unordered_map<Value, int> numbers;
  const auto define = [&](Value value) {
    numbers.emplace(value, numbers.size());
    fields_.add(name(value.dtype()), value.shape());
  };
  const auto add_uses = [&](std::string_view user, const Values& values) {
    fields_.add(user, join(values, [&](Value value) { return std::to_string(numbers.at(value)); }));
  };
  fields_.add("space", fusion.shape);
  for (const Value parameter : fusion.body.parameters()) define(parameter);
  for (const Node& node : fusion.body.nodes()) {
    add_uses(node.op().name(), node.inputs());
    fields_.add(&node == fusion.anchor ? "anchor" : "with", node.op().attributes());
    fields_.add("sizes", node.op().symbolic_dims());
    define(node.output());
  }
  add_uses("return", fusion.body.outputs());
}

std::vector<View> KernelKey::add_views(std::string_view role, const std::vector<View>& views) {
  std::vector<View> stand_ins = views;
  for (View& view : stand_ins) {
    fields_.add(role, view.shape);
    fields_.add(name(view.dtype()), view.strides);
    if (view.buffer->kind == Buffer::Kind::Positions) {
      fields_.add("positions from", view.offset);
      continue;
    }
    const size_t base = base_of(view);
    fields_.add("base", static_cast<int64_t>(base));
    view.buffer = bases_[base].stand_in;
    view.offset = 0;
    if (view.buffer->kind != Buffer::Kind::Constant) continue;
    const Tensor& number = view.buffer->contents;
    fields_.add("bits",
                hexadecimal({number.data<char>(), static_cast<size_t>(number.byte_count())}));
  }
  return stand_ins;
}

size_t KernelKey::base_of(const View& view) {
  const auto found = std::ranges::find_if(bases_, [&](const Base& base) {
    return base.real == view.buffer && base.offset == view.offset &&
           (base.stand_in->kind == Buffer::Kind::Constant) == is_immediate(view);
  });
  if (found != bases_.end()) return found - bases_.begin();
  bases_.push_back({view.buffer, view.offset, stand_in_for(view)});
  return bases_.size() - 1;
}

// A spelling has only their names, but an emitter also goes by their ranges.
void KernelKey::add_symbols() {
  std::map<int, const Symbol*> by_id;
  Shape distinct;
  for (const Dim& dim : fields_.symbolic_dims()) {
    if (std::ranges::find(distinct, dim) == distinct.end()) distinct.push_back(dim);
  }
  for (const Dim& dim : distinct) {
    for (const Symbol* symbol : dim.symbols()) by_id[symbol->id] = symbol;
  }
  for (const auto& [id, symbol] : by_id) {
    symbols_.push_back(*symbol);
    fields_.add("symbol", format("{:?} {} {} {} {}", symbol->name, id, symbol->min, symbol->max,
                                 symbol->from_inputs));
  }
}

int64_t KernelKey::number_of(const Buffer* stand_in) const {
  if (stand_in == nullptr) return kNoBuffer;
  return std::ranges::find(bases_, stand_in, [](const Base& base) { return base.stand_in.get(); }) -
         bases_.begin();
}

Argument KernelKey::real_argument(int64_t number, const Dim& bytes) const {
  if (number == kNoBuffer) return {nullptr, bytes};
  const Base& base = bases_.at(number);
  return {base.real, base.offset * size_of(base.real->type.dtype) + bytes};
}

}  // namespace kiln::cpu
