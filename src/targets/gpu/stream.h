#pragma once

#include "ops/copier.h"
#include "runtime/idle_pool.h"
#include "targets/gpu/pool.h"

namespace kiln::gpu {

// When a run returns to its caller.
enum class Return : uint8_t {
  WhenDone,
  AfterExposedArrays,  // once it has read and written all that other libraries can reach
  AtOnce,
};

// A queue, as one run after another uses it. It keeps the host's side of each copy alive, orders
// its work after that of other streams, and reports what kernels find. After a failure, drop it.
class Stream final : public Copier {
 public:
  explicit Stream(Device& device) : device_(device), queue_(device.make_queue()) {}
  ~Stream() override { drain(); }

  // Starts a run: on a caller's stream, if `handle` is one as for Queue::use_stream().
  void begin(Return when, std::optional<void*> handle);
  // Each tensor that another run may have used must come here first. Those on the host are ignored.
  void acquire(const Tensor& x);
  void await(const Mark& mark);
  // Ends the run, and records that on the tensors which it has read and written.
  Outcome end(const Tensors& read, const Tensors& written);

  // Whoever takes the queue gives it work, which finish() then waits for.
  Queue& queue();
  Mark mark();    // after all work so far
  void finish();  // throws if a kernel has failed
  void drain() noexcept;
  // Call it for each run of a region, or a loop could queue more than a timeout can wait for.
  void pace();

  Tensor allocate(DType dtype, Sizes sizes, Side side) override;
  void copy(Tensor& to, int64_t to_offset, const Tensor& from, int64_t from_offset,
            int64_t bytes) override;

  // Copies of whole tensors, which lie on either side. The host may read what was written to its
  // side only after complete_downloads().
  void read(KernelArgument to, const Tensor& from) { read(to, from, 0, from.byte_count()); }
  void write(Tensor& to, KernelArgument from) { write(to, 0, from, to.byte_count()); }
  void fetch(Tensor& x);  // replaces it by a copy on the host, unless it is there
  void complete_downloads();

  // These surround the launch of kernels. With a flag, one of them may fail.
  void before_kernels();
  void watch(const std::shared_ptr<ErrorFlag>& flag) { watched_ = flag; }
  // Ends a plan's work. If the run is not to wait, any failure will poison `results`.
  void settle(Poison& poison, const Tensors& results);

 private:
  void read(KernelArgument to, const Tensor& from, int64_t offset, int64_t bytes);
  void write(Tensor& to, int64_t offset, KernelArgument from, int64_t bytes);
  void note_access(const Tensor& on_device);
  void hold(const Tensor& on_host);

  Device& device_;
  Tensors held_;  // the host's side of the copies that may be under way
  std::unique_ptr<Queue> queue_;
  Mark last_;  // which has a fence only while no work has followed it
  bool is_busy_ = false;
  bool has_downloads_ = false;
  int64_t held_bytes_ = 0;
  int64_t regions_ = 0;  // that this run has started
  Mark pace_;

  Return when_ = Return::WhenDone;
  bool has_unmarked_access_ = false;  // to an exposed array
  Mark after_access_;
  std::shared_ptr<ErrorFlag> watched_;
  DeferredError error_;
};

// Runs that have returned, and may not have ended. Any thread may call it.
class RunsInFlight {
 public:
  void add(const Outcome& outcome);  // of a run of this thread
  void wait();

  // These throw for a run that is known to have failed. The first takes this thread's runs, unless
  // it has been told. The second takes any of which nobody has been told, and leaves it to be
  // reported to its own thread too.
  void report_own_failures();
  void report_unseen_failures();

 private:
  struct Run : Outcome {
    ThreadToken thread;
  };

  bool retire(const Run& run);

  std::mutex mutex_;
  std::vector<Run> runs_;
  DeferredError orphan_;  // stands for all failures whose threads have ended
};

// The streams of one model's runs. Any thread may call it.
class Streams {
 public:
  explicit Streams(Device& device) : device_(device) {}

  Device& device() const { return device_; }

  // It throws if an earlier run of this thread has failed, and the thread has not been told.
  std::unique_ptr<Stream> begin(Return when = Return::WhenDone,
                                std::optional<void*> handle = std::nullopt);
  Outcome end(std::unique_ptr<Stream> stream, const Tensors& read = {},
              const Tensors& written = {});
  // Waits for all runs, and then throws as begin() does, or for a failure that nobody has seen.
  void synchronize();

 private:
  Device& device_;
  IdlePool<Stream> idle_;
  RunsInFlight in_flight_;
};

}  // namespace kiln::gpu
