#pragma once

#include <functional>
#include <set>
#include <unordered_map>

#include "runtime/tuning.h"
#include "targets/common/launch.h"
#include "targets/gpu/device.h"
#include "targets/gpu/source/term.h"

namespace kiln::gpu {

inline constexpr int kVectorBytes = 16;  // the widest access of one thread

// What all kernels of one plan are generated with.
struct Context {
  Machine machine;
  bool uses_halves = false;  // for the operands of anchors, whose sums stay f32
  Tuning tuning;

  // Whether products with results of this type run on them.
  bool uses_tensor_cores(DType dtype = DType::F32) const {
    return uses_halves && machine.matrix_unit != MatrixUnit::None && dtype == DType::F32;
  }
};

struct Pointer {
  Term name;
  DType dtype;
  bool is_local = false;

  Pointer operator+(const Term& offset) const { return {name + offset, dtype, is_local}; }
};

// Writes one kernel. What is fixed becomes a literal, and the rest an argument. Two more arguments
// follow those of the launch: the address of a status word, and what to write there on failure. On
// CUDA the driver adds a last one: where to note when the kernel could start on its inputs, or
// null.
class Kernel {
 public:
  explicit Kernel(const Context& context) : context_(context) {}

  const Context& context() const { return context_; }
  const Machine& machine() const { return context_.machine; }
  Launch& launch() { return launch_; }
  bool can_fail() const { return can_fail_; }
  KernelSource finish() const;

  // The groups of a cluster, which only CUDA has, can read each other's local memory.
  void set_grid(const Dim& groups, int threads, int cluster = 1);
  int threads() const { return threads_; }
  int cluster() const { return cluster_; }
  // On CUDA, caps a thread's registers so that a multiprocessor holds this many groups.
  void leave_room_for(int groups) { min_groups_ = groups; }
  // Sets a grid of at least `count` threads, ends those beyond it, and gives each its number.
  Term one_thread_each(const Dim& count);
  // What comes before it may read only constants. Without a call, it comes first.
  void await_inputs();

  // Statements.
  template <class... Terms>
  void line(std::string_view pattern, const Terms&... terms) {
    write(spell(pattern, terms...).text());
  }
  void write(std::string_view lines);
  void when(const Term& condition, const std::function<void()>& body);
  void loop(const Term& from, const Term& to, const Term& step, int unrolled,
            const std::function<void(const Term&)>& body);
  // Writes the body out if `count` is a number no larger than `most`, and else loops.
  void repeat(const Term& count, int most, const std::function<void(const Term&)>& body);
  void barrier() { write("BARRIER();"); }

  // Threads whose numbers differ by less than this, in one bit, can shuffle. It follows the grid.
  int shuffle_width() const;
  // The `value` of thread `THREAD ^ distance`. All threads must get here.
  Term shuffle_xor(DType dtype, const Term& value, int distance);

  // Names.
  Term let(const Term& index);
  Term let(DType dtype, const Term& value);
  Term variable(DType dtype, const Term& value);
  void define(std::string_view name, int64_t number) { line("enum { $ = $ };", name, number); }

  // Sizes and positions, in elements.
  Term size(const Dim& dim);
  Lanes coordinates(Term index, const Shape& sizes);  // of a row-major index
  // How far into `view` an element is, given its position along `axes` of `shape` as one index.
  Term offset(const View& view, const Shape& shape, const Axes& axes, const Term& index);
  // Where along `axis` an index of a Gather or a Scatter points, and whether that exists. If it
  // does not, the kernel fails.
  std::pair<Term, Term> checked_offset(const View& view, int axis, const Term& index);

  // Memory.

  Pointer pointer(const View& view);
  Pointer local(DType dtype, int64_t count);
  // Later calls of local() use the same memory again, so a barrier must come before they write.
  void release_local() { local_bytes_ = 0; }
  // `count` neighbours, aligned as a whole. Unless `is_inside`, it reads nothing and gives zeros.
  Lanes load(const Pointer& from, int count, const Term& is_inside = 1);
  void store(const Pointer& to, const Lanes& values);

 private:
  Term new_name(const char* prefix);
  Term access_type(DType dtype, int count);
  Term pass(const Argument& argument);
  void block(const Term& head, const std::function<void()>& body);
  std::string signature() const;
  std::string opening() const;

  const Context& context_;
  Launch launch_;
  int threads_ = 1;
  int cluster_ = 1;
  int min_groups_ = 1;
  int64_t local_bytes_ = 0;
  int64_t max_local_bytes_ = 0;
  bool can_fail_ = false;
  bool has_awaited_ = false;
  bool shuffles_ = false;
  int names_ = 0;
  std::string body_;
  std::set<std::string> typedefs_;
  std::vector<std::unordered_map<std::string, Term>> indices_{1};  // named in each open block
};

// A kernel's indices have 32 bits. This throws if `number` does not fit them.
int64_t checked_index(int64_t number);

// The largest power of two, up to `most`, that is known to divide `size`.
int largest_divisor(const Dim& size, int most);
// How many neighbours along `axes` of `shape`, up to `most`, one aligned access to `view` can take.
int vector_width(const View& view, const Shape& shape, const Axes& axes, int most);

}  // namespace kiln::gpu
