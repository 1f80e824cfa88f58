#include "targets/gpu/stream.h"

#include <utility>

#include "base/error.h"
#include "targets/gpu/drivers.h"

namespace kiln::gpu {
namespace {

// The host stays between one and two times this far ahead of the device, which thus never idles.
constexpr int64_t kRegionsAhead = 64;
// Beyond these, a stream waits for the device.
constexpr size_t kMaxHeldTensors = 1024;
constexpr int64_t kMaxHeldBytes = 256 << 20;

}  // namespace

void Stream::begin(Return when, std::optional<void*> handle) {
  if (!held_.empty() && last_.is_reached()) {
    held_.clear();
    held_bytes_ = 0;
  }
  when_ = when;
  regions_ = 0;
  pace_ = {};
  const void* stream = queue_->use_stream(handle);
  if (stream != last_.stream) await(std::exchange(last_, {stream}));
  if (handle) last_.fence.reset();  // Others may have put work on that stream since.
}

void Stream::acquire(const Tensor& x) {
  if (!x.is_on_device()) return;
  await(block_of(x).last_use().end);
  block_of(x).set_stream(last_.stream);
}

void Stream::await(const Mark& mark) {
  if (!mark.fence) return;
  Queue& ours = queue();
  if (mark.stream != last_.stream) ours.await(*mark.fence);
}

Outcome Stream::end(const Tensors& read, const Tensors& written) {
  if (when_ == Return::WhenDone) finish();
  before_kernels();
  Outcome outcome{mark(), std::exchange(error_, {})};
  for (const Tensor& x : read) {
    if (x.is_on_device()) block_of(x).set_last_use({outcome.end, block_of(x).last_use().error});
  }
  for (const Tensor& x : written) {
    if (x.is_on_device()) block_of(x).set_last_use(outcome);
  }
  std::exchange(after_access_, {}).wait();
  return outcome;
}

Queue& Stream::queue() {
  is_busy_ = true;
  last_.fence.reset();
  return *queue_;
}

Mark Stream::mark() {
  if (is_busy_ && !last_.fence) last_.fence = queue_->signal();
  return last_;
}

void Stream::finish() {
  const std::shared_ptr<ErrorFlag> flag = std::exchange(watched_, nullptr);
  if (flag) flag->download(queue());
  if (is_busy_) queue_->wait();
  is_busy_ = has_downloads_ = false;
  last_.fence.reset();
  held_.clear();
  held_bytes_ = 0;
  if (flag) flag->check();
  error_.check();
}

// Between runs there is a fence to wait for, and the caller's stream may be gone.
void Stream::drain() noexcept try {
  if (is_forked_child() || !std::exchange(is_busy_, false)) return;
  last_.fence ? last_.wait() : queue_->wait();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a lost device does no more work
}

void Stream::pace() {
  if (++regions_ % kRegionsAhead == 0) std::exchange(pace_, mark()).wait();
}

Tensor Stream::allocate(DType dtype, Sizes sizes, Side side) {
  if (side == Side::Host) return {dtype, std::move(sizes)};
  return device_.pool().allocate(dtype, std::move(sizes), last_.stream);
}

void Stream::copy(Tensor& to, int64_t to_offset, const Tensor& from, int64_t from_offset,
                  int64_t bytes) {
  if (to.is_on_device()) {
    note_access(to);
    return read(address_of(to, to_offset), from, from_offset, bytes);
  }
  if (!from.is_on_device()) return Copier::copy(to, to_offset, from, from_offset, bytes);
  write(to, to_offset, address_of(from, from_offset), bytes);
  complete_downloads();
}

void Stream::read(KernelArgument to, const Tensor& from, int64_t offset, int64_t bytes) {
  if (bytes == 0) return;
  if (from.is_on_device()) {
    note_access(from);
    return queue().copy(to, address_of(from, offset), bytes);
  }
  hold(from);
  queue().upload(to, from.data() + offset, bytes);
}

void Stream::write(Tensor& to, int64_t offset, KernelArgument from, int64_t bytes) {
  if (bytes == 0) return;
  if (to.is_on_device()) {
    note_access(to);
    return queue().copy(address_of(to, offset), from, bytes);
  }
  hold(to);
  has_downloads_ = true;
  queue().download(to.mutable_data() + offset, from, bytes);
}

void Stream::fetch(Tensor& x) {
  if (!x.is_on_device()) return;
  Tensor copy(x.dtype(), x.sizes());
  write(copy, address_of(x));
  x = std::move(copy);
}

void Stream::complete_downloads() {
  if (has_downloads_) finish();
}

void Stream::note_access(const Tensor& on_device) {
  has_unmarked_access_ |= when_ == Return::AfterExposedArrays && block_of(on_device).is_exposed;
}

void Stream::hold(const Tensor& on_host) {
  if (!held_.empty() && same_memory(held_.back(), on_host)) return;
  if (held_.size() == kMaxHeldTensors || held_bytes_ > kMaxHeldBytes) finish();
  held_.push_back(on_host);
  held_bytes_ += on_host.byte_count();
}

void Stream::before_kernels() {
  if (std::exchange(has_unmarked_access_, false)) after_access_ = mark();
}

void Stream::settle(Poison& poison, const Tensors& results) {
  if (when_ == Return::WhenDone) return finish();
  if (!watched_) return;
  error_ = {watched_, watched_->defer(queue(), poison, results)};
  watched_.reset();
  for (const Tensor& result : results) note_access(result);
}

// Threads that share a stream may come here in any order, so a run stands in only for earlier ones
// of its own thread.
void RunsInFlight::add(const Outcome& outcome) {
  if (!outcome.end.fence) return;
  const std::scoped_lock lock(mutex_);
  std::erase_if(runs_, [&](const Run& run) {
    const bool is_covered = run.thread.is_current() && run.end.stream == outcome.end.stream &&
                            (!run.error.flag || run.error.flag == outcome.error.flag);
    return is_covered || retire(run);
  });
  runs_.push_back({outcome, ThreadToken::current()});
}

// Tells whether the list can do without it.
bool RunsInFlight::retire(const Run& run) {
  if (!run.end.is_reached()) return false;
  if (!run.error.has_failed()) return true;
  if (!run.thread.has_ended()) return false;
  if (!orphan_.flag || orphan_.flag->is_reported()) orphan_ = run.error;
  return true;
}

void RunsInFlight::wait() {
  std::unique_lock lock(mutex_);
  const std::vector<Run> runs = runs_;
  lock.unlock();
  for (const Run& run : runs) run.end.wait();
}

void RunsInFlight::report_own_failures() {
  DeferredError news;
  const std::scoped_lock lock(mutex_);
  for (Run& run : runs_) {
    if (!run.error.has_failed() || !run.thread.is_current()) continue;
    DeferredError error = std::exchange(run.error, {});
    if (!news.flag && !error.flag->is_reported_to_this_thread()) news = std::move(error);
  }
  news.check();
}

void RunsInFlight::report_unseen_failures() {
  const auto report = [](const DeferredError& error) {
    if (error.flag && !error.flag->is_reported()) error.check();
  };
  const std::scoped_lock lock(mutex_);
  report(orphan_);
  for (const Run& run : runs_) report(run.error);
}

std::unique_ptr<Stream> Streams::begin(Return when, std::optional<void*> handle) {
  refuse_after_fork();
  in_flight_.report_own_failures();
  std::unique_ptr<Stream> stream = idle_.take();
  if (!stream) stream = std::make_unique<Stream>(device_);
  stream->begin(when, handle);
  return stream;
}

Outcome Streams::end(std::unique_ptr<Stream> stream, const Tensors& read, const Tensors& written) {
  Outcome outcome = stream->end(read, written);
  in_flight_.add(outcome);
  idle_.keep(std::move(stream));
  return outcome;
}

void Streams::synchronize() {
  refuse_after_fork();
  in_flight_.wait();
  in_flight_.report_own_failures();
  in_flight_.report_unseen_failures();
}

}  // namespace kiln::gpu
