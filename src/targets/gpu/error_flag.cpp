#include "targets/gpu/error_flag.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/fork_guard.h"
#include "targets/gpu/pool.h"

namespace kiln::gpu {
namespace {

constexpr int kPoisonGroups = 8;
constexpr int kPoisonThreads = 32;
constexpr int64_t kZero = 0;

// Its arguments are the result, the report, and the count and the size of the result's elements.
// In place of a step's number, it is given the run's.
KernelSource poison_source(const Machine& machine) {
  const Context context{machine};
  Kernel k(context);
  const auto pointer = [&](DType dtype) {
    return k.pointer(new_view(Buffer::Kind::Temporary, {dtype, {}}, {})).name;
  };
  const auto number = [&](int id) {
    return k.size(Dim(Symbol{id, format("n{}", id), 0, INT_MAX, true}));
  };
  const Term result = pointer(DType::U8);
  const Term report = pointer(DType::I64);
  const Term count = number(0);
  const Term size = number(1);
  k.set_grid(kPoisonGroups, kPoisonThreads);
  k.write("if (*status == 0) return;");
  const Term first = k.let(Term("GROUP") * kPoisonThreads + "THREAD");
  k.line("if ($ == 0 && *$ == 0) *$ = (i64)failure << 32 | *status;", first, report, report);
  k.line("for (i64 i = $; i < (i64)$ * $; i += $) $[i] = 255;", first, count, size,
         kPoisonGroups * kPoisonThreads, result);
  return k.finish();
}

}  // namespace

ThreadToken ThreadToken::current() {
  thread_local const auto life = std::make_shared<char>();
  ThreadToken token;
  token.life_ = life;
  return token;
}

bool ThreadToken::is_current() const { return life_.lock() == current().life_.lock(); }

const Function* Poison::function() {
  std::call_once(once_, [&] {
    const ForkGuard guard;
    const KernelSource source = poison_source(device_.info().machine);
    function_ = std::move(device_.build({&source, 1}, 1, cache_)[0]);
  });
  return function_.get();
}

ErrorFlag::ErrorFlag(Device& device, Queue& queue, std::shared_ptr<const Profile> steps)
    : device_(device), steps_(std::move(steps)), word_(device.allocate(sizeof word_on_host_)) {
  queue.upload(word(), &kZero, sizeof word_on_host_);
}

void ErrorFlag::download(Queue& queue) {
  queue.download(&word_on_host_, word(), sizeof word_on_host_);
}

void ErrorFlag::check() {
  if (word_on_host_ != 0) raise(word_on_host_);
}

int ErrorFlag::defer(Queue& queue, Poison& poison, const Tensors& results) {
  if (!report_) {
    report_ = device_.allocate_mapped(sizeof kZero);
    if (void* mapped = report_->host_address()) {
      report_on_host_ = new (mapped) int64_t(0);
    } else {
      queue.upload({report_.get(), 0}, &kZero, sizeof kZero);
    }
  }
  const KernelArgument report{report_.get(), 0};
  const int run = ++deferred_runs_;
  std::vector<Dispatch> dispatches;
  const auto add = [&](KernelArgument result, int64_t count, int64_t size) {
    dispatches.push_back({poison.function(),
                          kPoisonGroups,
                          {result,
                           report,
                           {nullptr, checked_index(count)},
                           {nullptr, size},
                           word(),
                           {nullptr, run}}});
  };
  for (const Tensor& result : results)
    add(address_of(result), result.count(), size_of(result.dtype()));
  if (results.empty()) add(word(), 0, 0);
  queue.launch(dispatches);
  if (report_->host_address() == nullptr) queue.download(report_on_host_, report, sizeof kZero);
  return run;
}

bool ErrorFlag::is_spent() const { return report() != 0 || deferred_runs_ == INT_MAX; }

bool ErrorFlag::has_failed(int run) const {
  const int64_t first_failed = report() >> 32;
  return first_failed != 0 && first_failed <= run;
}

bool ErrorFlag::is_reported_to_this_thread() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(reported_to_, &ThreadToken::is_current);
}

void ErrorFlag::raise_deferred() {
  with_context([] { return "a run failed after it had returned"; },
               [&] { raise(static_cast<int32_t>(report())); });
  __builtin_unreachable();
}

void ErrorFlag::raise(int32_t failure) {
  is_reported_ = true;
  const std::scoped_lock lock(mutex_);
  std::erase_if(reported_to_, [](const ThreadToken& thread) {
    return thread.has_ended() || thread.is_current();
  });
  reported_to_.push_back(ThreadToken::current());
  fail("{}: an index is out of range", to_string((*steps_)[failure - 1].origin));
}

}  // namespace kiln::gpu
