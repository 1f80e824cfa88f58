#include "targets/gpu/source/kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "base/error.h"
#include "targets/gpu/source/functions.h"
#include "targets/gpu/source/prelude.h"

namespace kiln::gpu {
namespace {

constexpr int kUsualThreads = 128;

bool is_name(const Term& term) { return term.text().find_first_of("( [.") == std::string::npos; }

const char* space_of(const Pointer& pointer) { return pointer.is_local ? "LOCAL" : "GLOBAL"; }

int piece_of(int count, DType dtype) {
  return std::min(count, kVectorBytes / static_cast<int>(size_of(dtype)));
}

// As OpenCL names it: "float4", "ushort".
Term native_vector(const Machine& machine, DType dtype, int count) {
  constexpr std::array kIntegers{"char", "short", "int", "long"};
  const bool is_integer = dtype != DType::F32 && !(dtype == DType::F64 && machine.has_f64);
  const std::string element = !is_integer
                                  ? (dtype == DType::F32 ? "float" : "double")
                                  : format("{}{}", memory_type(dtype).starts_with('i') ? "" : "u",
                                           kIntegers[std::countr_zero<uint64_t>(size_of(dtype))]);
  return count == 1 ? spell("$", element) : spell("$$", element, count);
}

// Only constants are marked as never written: such a load may move ahead of AWAIT_INPUTS.
Term pointer_type(const Buffer& buffer) {
  return spell(buffer.kind == Buffer::Kind::Constant ? "GLOBAL const $* __restrict__" : "GLOBAL $*",
               memory_type(buffer.type.dtype));
}

}  // namespace

int64_t checked_index(int64_t number) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  if (number > kMost || number < -kMost) {
    fail("a size of {} elements is too large for a GPU, which takes up to {}", number, kMost);
  }
  return number;
}

int largest_divisor(const Dim& size, int most) {
  while (most > 1 && floor_mod(size, most) != 0) most /= 2;
  return most;
}

int vector_width(const View& view, const Shape& shape, const Axes& axes, int most) {
  std::vector<Run> walk = runs(shape, view.strides, axes);
  if (walk.empty() || walk.back().stride != 1) return 1;
  int width = largest_divisor(view.offset, largest_divisor(walk.back().size, most));
  walk.pop_back();
  for (const Run& run : walk) width = largest_divisor(run.stride, width);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) width = largest_divisor(view.strides[axis], width);
  }
  return width;
}

void Kernel::set_grid(const Dim& groups, int threads, int cluster) {
  launch_.items = groups;
  threads_ = threads;
  cluster_ = cluster;
}

Term Kernel::one_thread_each(const Dim& count) {
  const int threads = std::min(kUsualThreads, machine().max_threads);
  set_grid(ceil_div(count, threads), threads);
  Term number = let(Term("GROUP") * threads + "THREAD");
  if (floor_mod(count, threads) != 0) line("if ($ >= $) return;", number, size(count));
  return number;
}

void Kernel::await_inputs() {
  write("AWAIT_INPUTS();");
  has_awaited_ = true;
}

void Kernel::write(std::string_view lines) {
  body_.append(2 * indices_.size(), ' ').append(lines) += '\n';
}

void Kernel::block(const Term& head, const std::function<void()>& body) {
  line("$ {", head);
  indices_.emplace_back();
  body();
  indices_.pop_back();
  write("}");
}

void Kernel::when(const Term& condition, const std::function<void()>& body) {
  if (condition.is(1)) return body();
  if (!condition.is(0)) block(spell("if ($)", condition), body);
}

void Kernel::loop(const Term& from, const Term& to, const Term& step, int unrolled,
                  const std::function<void(const Term&)>& body) {
  const Term i = new_name("i");
  line("#pragma unroll $", unrolled);
  block(spell("for (int $ = $; $ < $; $ += $)", i, from, i, to, i, step), [&] { body(i); });
}

void Kernel::repeat(const Term& count, int most, const std::function<void(const Term&)>& body) {
  if (!count.number() || *count.number() > most) return loop(0, count, 1, 1, body);
  for (int64_t i = 0; i < *count.number(); ++i) body(i);
}

int Kernel::shuffle_width() const {
  return threads_ % machine().subgroup_width == 0 ? machine().subgroup_width : 1;
}

Term Kernel::shuffle_xor(DType dtype, const Term& value, int distance) {
  shuffles_ = true;
  const auto word = [&](const Term& bits) {
    return spell("SHUFFLE_XOR((u32)($), $)", bits, distance);
  };
  const Term type = register_type(dtype);
  const Term bits = is_float(dtype) ? spell("bits_of_$($)", type, value) : value;
  const Term theirs =
      size_of(dtype) < 8 ? word(bits)
                         : spell("(u64)$ << 32 | $", word(spell("(u64)$ >> 32", bits)), word(bits));
  return let(dtype, spell(is_float(dtype) ? "$_from_bits($)" : "($)($)", type, theirs));
}

Term Kernel::new_name(const char* prefix) { return spell("$_$", prefix, names_++); }

Term Kernel::let(const Term& index) {
  if (is_name(index)) return index;
  for (const auto& named : indices_) {
    if (const auto found = named.find(index.text()); found != named.end()) return found->second;
  }
  Term name = new_name("n");
  line("const int $ = $;", name, index);
  indices_.back().emplace(index.text(), name);
  return name;
}

Term Kernel::let(DType dtype, const Term& value) {
  Term name = new_name("x");
  line("const $ $ = $;", register_type(dtype), name, value);
  return name;
}

Term Kernel::variable(DType dtype, const Term& value) {
  Term name = new_name("v");
  line("$ $ = $;", register_type(dtype), name, value);
  return name;
}

Term Kernel::pass(const Argument& argument) {
  std::vector<Argument>& arguments = launch_.arguments;
  const auto place = std::ranges::find(arguments, argument) - arguments.begin();
  if (place == std::ssize(arguments)) arguments.push_back(argument);
  return spell("arg_$", place);
}

Term Kernel::size(const Dim& dim) {
  return dim.is_constant() ? Term(checked_index(dim.constant())) : pass({nullptr, dim});
}

Lanes Kernel::coordinates(Term index, const Shape& sizes) {
  Lanes result(sizes.size(), 0);
  size_t outermost = 0;
  while (outermost < sizes.size() && sizes[outermost] == 1) ++outermost;
  for (size_t axis = sizes.size(); axis-- > outermost;) {
    index = let(index);
    result[axis] = axis == outermost ? index : let(index % size(sizes[axis]));
    if (axis > outermost) index = index / size(sizes[axis]);
  }
  return result;
}

Term Kernel::offset(const View& view, const Shape& shape, const Axes& axes, const Term& index) {
  const std::vector<Run> walk = runs(shape, view.strides, axes);
  Shape sizes;
  for (const Run& run : walk) sizes.push_back(run.size);
  const Lanes position = coordinates(index, sizes);
  Term sum = 0;
  for (size_t i = 0; i < walk.size(); ++i) sum = sum + position[i] * size(walk[i].stride);
  return let(sum);
}

std::pair<Term, Term> Kernel::checked_offset(const View& view, int axis, const Term& index) {
  const Term count = size(view.shape[axis]);
  const Term position =
      let(DType::I64, spell("$ < 0 ? (i64)$ + $ : $", index, index, count, index));
  const Term exists = let(DType::Bool, spell("(u64)$ < (u64)$", position, count));
  line("if (!$) *status = failure;", exists);
  can_fail_ = true;
  return {let(spell("($ ? (int)$ : 0)", exists, position) * size(view.strides[axis])), exists};
}

Pointer Kernel::pointer(const View& view) {
  return {pass({view.buffer, view.offset * size_of(view.dtype())}), view.dtype()};
}

Pointer Kernel::local(DType dtype, int64_t count) {
  const Term name = new_name("tile");
  line("LOCAL $* const $ = (LOCAL $*)(memory + $);", memory_type(dtype), name, memory_type(dtype),
       local_bytes_ / kVectorBytes);
  local_bytes_ += round_up(count * size_of(dtype), kVectorBytes).constant();
  max_local_bytes_ = std::max(max_local_bytes_, local_bytes_);
  return {name, dtype, true};
}

// On OpenCL it is no struct, whose copy is a memcpy: Mesa's compiler crashes on some of those.
Term Kernel::access_type(DType dtype, int count) {
  if (machine().language == Language::Cuda) {
    Term name = spell("$x$", memory_type(dtype), count);
    typedefs_.insert(fill_in("typedef struct ALIGNED($) { $ at[$]; } $;\n",
                             {count * size_of(dtype), memory_type(dtype), count, name}));
    return name;
  }
  Term name = spell("$v$", memory_type(dtype), count);
  typedefs_.insert(fill_in("typedef $ $;\n", {native_vector(machine(), dtype, count), name}));
  return name;
}

Lanes Kernel::load(const Pointer& from, int count, const Term& is_inside) {
  const int piece = piece_of(count, from.dtype);
  const bool is_cuda = machine().language == Language::Cuda;
  const Term type = access_type(from.dtype, piece);
  Lanes values;
  for (int first = 0; first < count; first += piece) {
    const Term name = new_name("m");
    const Term source = spell("*($ const $*)$", space_of(from), type, from.name + first);
    if (is_inside.is(1)) {
      line("const $ $ = $;", type, name, source);
    } else if (is_cuda) {
      line("const $ $ = load_if($, &$);", type, name, is_inside, source);
    } else {
      line("$ $ = 0; if ($) $ = $;", type, name, is_inside, name, source);
    }
    for (int i = 0; i < piece; ++i) {
      const Term element = is_cuda      ? spell("$.at[$]", name, i)
                           : piece == 1 ? name
                                        : spell("$.s$", name, format("{:x}", i));
      values.push_back(from_memory(from.dtype, element));
    }
  }
  return values;
}

void Kernel::store(const Pointer& to, const Lanes& values) {
  const int piece = piece_of(static_cast<int>(values.size()), to.dtype);
  const bool is_cuda = machine().language == Language::Cuda;
  const Term type = access_type(to.dtype, piece);
  for (size_t first = 0; first < values.size(); first += piece) {
    const std::string elements = join(std::span(values).subspan(first, piece), [&](const Term& x) {
      return fill_in("($)$", {memory_type(to.dtype), to_memory(to.dtype, x)});
    });
    const Term vector = is_cuda ? spell("{{$}}", elements) : spell("($)($)", type, elements);
    line("{ const $ m = $; *($ $*)$ = m; }", type, vector, space_of(to), type, to.name + first);
  }
}

std::string Kernel::signature() const {
  const bool is_cuda = machine().language == Language::Cuda;
  // Unless told that one group will do, ptxas spills a few registers to fit more of them.
  std::string text =
      is_cuda
          ? fill_in("extern \"C\" __global__ void __launch_bounds__($, $)", {threads_, min_groups_})
          : fill_in("kernel __attribute__((reqd_work_group_size($, 1, 1))) void", {threads_});
  if (shuffles_ && !is_cuda) text += fill_in(" IN_SUBGROUPS($)", {machine().subgroup_width});
  if (cluster_ > 1) text += fill_in(" __cluster_dims__($, 1, 1)", {cluster_});
  text += fill_in(" $(\n", {kKernelName});
  for (size_t i = 0; i < launch_.arguments.size(); ++i) {
    const Buffer* buffer = launch_.arguments[i].buffer.get();
    text += buffer == nullptr ? fill_in("    int arg_$,\n", {i})
            : is_cuda         ? fill_in("    $ arg_$,\n", {pointer_type(*buffer), i})
                              : fill_in("    global u8* base_$, i64 offset_$,\n", {i, i});
  }
  return text + (is_cuda ? "    int* status, int failure, u64* start_time)"
                         : "    global int* status, i64 no_offset, int failure)");
}

std::string Kernel::opening() const {
  std::string text = has_awaited_ ? "" : "  AWAIT_INPUTS();\n";
  if (machine().language == Language::Cuda)
    return text + "  extern __shared__ ALIGNED(1024) uint4 memory[];\n";
  if (max_local_bytes_ > 0) {
    text += fill_in("  local uint4 memory[$];\n", {max_local_bytes_ / kVectorBytes});
  }
  for (size_t i = 0; i < launch_.arguments.size(); ++i) {
    if (const Buffer* buffer = launch_.arguments[i].buffer.get()) {
      text += fill_in("  $ arg_$ = (global $*)(base_$ + offset_$);\n",
                      {pointer_type(*buffer), i, memory_type(buffer->type.dtype), i, i});
    }
  }
  return text;
}

KernelSource Kernel::finish() const {
  if (threads_ > machine().max_threads || max_local_bytes_ > machine().local_bytes) {
    fail("\"{}\" needs {} threads and {} bytes of local memory, but this device allows {} and {}",
         launch_.description, threads_, max_local_bytes_, machine().max_threads,
         machine().local_bytes);
  }
  std::string text = prelude(machine(), shuffles_);
  for (const std::string& declaration : typedefs_) text += declaration;
  text += signature() + " {\n" + opening() + body_ + "}\n";
  return {std::move(text), threads_, max_local_bytes_};
}

}  // namespace kiln::gpu
