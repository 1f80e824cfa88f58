#include "targets/gpu/opencl/queue.h"

#include <future>

namespace kiln::gpu::opencl {
namespace {

cl_mem buffer_of(KernelArgument argument) {
  return static_cast<const ClMemory*>(argument.memory)->buffer.get();
}

const ClFunction& function_of(const Dispatch& dispatch) {
  return *static_cast<const ClFunction*>(dispatch.function);
}

void set_arguments(cl_kernel kernel, const std::vector<KernelArgument>& arguments) {
  cl_uint index = 0;
  const auto set = [&]<class T>(T value) {
    check(cl().SetKernelArg(kernel, index++, sizeof(T), &value), "clSetKernelArg");
  };
  for (const KernelArgument argument : arguments) {
    if (argument.memory == nullptr) {
      set(static_cast<cl_int>(argument.value));
    } else {
      set(buffer_of(argument));
      set(static_cast<cl_long>(argument.value));
    }
  }
}

void enqueue(cl_command_queue queue, cl_kernel kernel, size_t groups, size_t threads,
             cl_event* event) {
  const size_t all = groups * threads;
  check(cl().EnqueueNDRangeKernel(queue, kernel, 1, nullptr, &all, &threads, 0, nullptr, event),
        "clEnqueueNDRangeKernel");
}

void enqueue(cl_command_queue queue, const Dispatch& dispatch, cl_event* event) {
  const ClFunction& function = function_of(dispatch);
  const std::scoped_lock lock(function.mutex);
  set_arguments(function.kernel.get(), dispatch.arguments);
  enqueue(queue, function.kernel.get(), dispatch.groups, function.threads, event);
}

// Negative after a failure, CL_COMPLETE, or else positive.
cl_int status_of(cl_event event) {
  cl_int status = CL_QUEUED;
  check(
      cl().GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr),
      "clGetEventInfo");
  return status;
}

// clFinish and clWaitForEvents spin in some drivers, so this sleeps until a callback wakes it. Some
// never call back for an event that has ended already, or that fails, so it also looks for itself.
void sleep_until(cl_command_queue queue, cl_event event) {
  constexpr std::chrono::milliseconds kLongestSleep(50);
  using Promise = std::promise<cl_int>;
  const auto wake = [](cl_event, cl_int status, void* promise) {
    std::unique_ptr<Promise>(static_cast<Promise*>(promise))->set_value(status);
  };
  auto* promise = new Promise;
  std::future<cl_int> told = promise->get_future();
  const cl_int registered = cl().SetEventCallback(event, CL_COMPLETE, wake, promise);
  if (registered != CL_SUCCESS) wake(event, registered, promise);
  check(cl().Flush(queue), "clFlush");
  cl_int status = CL_QUEUED;
  while (status > CL_COMPLETE) {
    status = told.wait_for(kLongestSleep) == std::future_status::ready
                 ? std::min(told.get(), CL_COMPLETE)
                 : status_of(event);
  }
  check(status, "waiting for the device");
}

// Each launch has a kernel of its own, whose arguments are set once.
struct ClCommandGraph final : CommandGraph {
  struct Launch {
    Kernel kernel;
    size_t groups;
    size_t threads;
  };

  std::vector<Launch> launches;
};

struct ClFence final : Fence {
  explicit ClFence(Event event) : event(std::move(event)) {}

  bool is_reached() const override { return status_of(event.get()) <= CL_COMPLETE; }

  void wait() const override {
    cl_event handle = event.get();
    check(cl().WaitForEvents(1, &handle), "clWaitForEvents");
  }

  Event event;
};

class ClQueue final : public Queue {
 public:
  ClQueue(cl_context context, cl_device_id device)
      : context_(context), device_(device), queue_(make_command_queue(0)) {}

  ~ClQueue() override {
    if (!is_forked_child()) cl().Finish(queue_.get());
  }

  void upload(KernelArgument to, const void* from, int64_t bytes) override {
    if (bytes == 0) return;
    check(cl().EnqueueWriteBuffer(queue_.get(), buffer_of(to), CL_FALSE, to.value, bytes, from, 0,
                                  nullptr, nullptr),
          "clEnqueueWriteBuffer");
  }

  void download(void* to, KernelArgument from, int64_t bytes) override {
    if (bytes == 0) return;
    check(cl().EnqueueReadBuffer(queue_.get(), buffer_of(from), CL_FALSE, from.value, bytes, to, 0,
                                 nullptr, nullptr),
          "clEnqueueReadBuffer");
  }

  void copy(KernelArgument to, KernelArgument from, int64_t bytes) override {
    if (bytes == 0) return;
    check(cl().EnqueueCopyBuffer(queue_.get(), buffer_of(from), buffer_of(to), from.value, to.value,
                                 bytes, 0, nullptr, nullptr),
          "clEnqueueCopyBuffer");
  }

  void launch(std::span<const Dispatch> dispatches) override {
    for (const Dispatch& dispatch : dispatches) enqueue(queue_.get(), dispatch, nullptr);
  }

  std::unique_ptr<CommandGraph> record(std::span<const Dispatch> dispatches) override {
    auto commands = std::make_unique<ClCommandGraph>();
    for (const Dispatch& dispatch : dispatches) {
      const ClFunction& function = function_of(dispatch);
      Kernel kernel = function.make_kernel();
      set_arguments(kernel.get(), dispatch.arguments);
      commands->launches.push_back(
          {std::move(kernel), static_cast<size_t>(dispatch.groups), function.threads});
    }
    return commands;
  }

  void replay(const CommandGraph& commands) override {
    for (const auto& launch : static_cast<const ClCommandGraph&>(commands).launches) {
      enqueue(queue_.get(), launch.kernel.get(), launch.groups, launch.threads, nullptr);
    }
  }

  std::unique_ptr<Fence> signal() override {
    auto fence = std::make_unique<ClFence>(add_marker());
    check(cl().Flush(queue_.get()), "clFlush");
    return fence;
  }

  void await(const Fence& fence) override {
    cl_event event = static_cast<const ClFence&>(fence).event.get();
    check(cl().EnqueueBarrierWithWaitList(queue_.get(), 1, &event, nullptr),
          "clEnqueueBarrierWithWaitList");
  }

  void wait() override { sleep_until(queue_.get(), add_marker().get()); }

  std::vector<double> time(std::span<const Dispatch> dispatches) override {
    wait();
    std::vector<double> seconds(dispatches.size());
    for (size_t i = 0; i < seconds.size(); ++i) seconds[i] = time_alone(dispatches[i]);
    return seconds;
  }

 private:
  double time_alone(const Dispatch& dispatch) {
    if (!timed_queue_) timed_queue_ = make_command_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_event launched = nullptr;
    enqueue(timed_queue_.get(), dispatch, &launched);
    const Event event(launched);
    sleep_until(timed_queue_.get(), launched);
    const auto nanoseconds = [&](cl_profiling_info moment) {
      cl_ulong value = 0;
      check(cl().GetEventProfilingInfo(launched, moment, sizeof value, &value, nullptr),
            "clGetEventProfilingInfo");
      return value;
    };
    return 1e-9 * (nanoseconds(CL_PROFILING_COMMAND_END) - nanoseconds(CL_PROFILING_COMMAND_START));
  }

  Event add_marker() {
    cl_event marker = nullptr;
    check(cl().EnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &marker),
          "clEnqueueMarkerWithWaitList");
    return Event(marker);
  }

  CommandQueue make_command_queue(cl_command_queue_properties properties) const {
    return CommandQueue(
        create("clCreateCommandQueue", cl().CreateCommandQueue, context_, device_, properties));
  }

  cl_context context_;
  cl_device_id device_;
  CommandQueue queue_;
  CommandQueue timed_queue_;  // apart, because profiling slows every launch of a queue
};

}  // namespace

std::unique_ptr<Queue> make_queue(cl_context context, cl_device_id device) {
  return std::make_unique<ClQueue>(context, device);
}

}  // namespace kiln::gpu::opencl
