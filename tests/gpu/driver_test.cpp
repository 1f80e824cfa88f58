// Both drivers against device.h. CUDA's half is skipped where there is no such device.
#include <sys/wait.h>
#include <unistd.h>

#include <numeric>
#include <thread>

#include "gpu/errors.h"
#include "targets/gpu/device.h"

namespace kiln::gpu {
namespace {

constexpr int kThreads = 64;
using Numbers = std::vector<int32_t>;

// y[i] = 2 * x[i] + step, in either language.
KernelSource doubling(Api api) {
  if (api == Api::OpenCl) {
    return {R"(kernel void run(global char* x, long x_at, global char* y, long y_at, int step) {
                 const int i = get_global_id(0);
                 ((global int*)(y + y_at))[i] = 2 * ((global int*)(x + x_at))[i] + step;
               })",
            kThreads};
  }
  return {R"(extern "C" __global__ void run(const int* x, int* y, int step) {
             #if __CUDA_ARCH__ >= 900
               asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
             #endif
               const int i = blockIdx.x * blockDim.x + threadIdx.x;
               y[i] = 2 * x[i] + step;
             })",
          kThreads, /*local_bytes=*/60 * 1024};
}

Numbers counting(size_t count, int first = 0) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

int64_t bytes_of(const Numbers& numbers) { return std::ssize(numbers) * sizeof(int32_t); }

class Driver : public testing::TestWithParam<Api> {
 protected:
  void SetUp() override {
    const auto is_cuda = [](const DeviceInfo& info) { return info.api == Api::Cuda; };
    if (GetParam() == Api::Cuda && std::ranges::none_of(list_devices(), is_cuda)) GTEST_SKIP();
    device = &open_device(GetParam(), std::nullopt);
  }

  std::unique_ptr<Function> build_doubling() {
    const KernelSource source = doubling(GetParam());
    return std::move(device->build({&source, 1}, 1, cache)[0]);
  }

  // Doubles twice, from one half of a buffer to the other and back, which gives 4 x + 3 step.
  void check_two_launches(const Function& function, int step, bool is_recorded) {
    Numbers numbers(4 * kThreads);
    const std::unique_ptr<Memory> memory = device->allocate(2 * bytes_of(numbers));
    const KernelArgument a{memory.get(), 0};
    const KernelArgument b{memory.get(), bytes_of(numbers)};
    const std::vector<Dispatch> dispatches{{&function, 4, {a, b, {.value = step}}},
                                           {&function, 4, {b, a, {.value = step}}}};
    const std::unique_ptr<Queue> queue = device->make_queue();
    const std::unique_ptr<CommandGraph> commands =
        is_recorded ? queue->record(dispatches) : nullptr;
    for (int round = 0; round < 20; ++round) {
      Numbers want = counting(numbers.size(), round);
      queue->upload(a, want.data(), bytes_of(want));
      commands ? queue->replay(*commands) : queue->launch(dispatches);
      queue->download(numbers.data(), a, bytes_of(numbers));
      queue->wait();
      for (int32_t& number : want) number = 4 * number + 3 * step;
      ASSERT_EQ(numbers, want);
    }
  }

  Device* device = nullptr;
  KernelCache cache;
};

TEST_P(Driver, LaunchesAndReplaysInOrder) {
  const std::unique_ptr<Function> function = build_doubling();
  check_two_launches(*function, -5, /*is_recorded=*/false);
  check_two_launches(*function, 7, /*is_recorded=*/true);
}

TEST_P(Driver, SharesAFunctionBetweenThreads) {
  const std::unique_ptr<Function> function = build_doubling();
  std::array<std::jthread, 4> threads;
  for (int i = 0; i < 4; ++i) {
    threads[i] = std::jthread([&, i] { check_two_launches(*function, i, i == 0); });
  }
}

TEST_P(Driver, CopiesPiecesOfAnySize) {
  const Numbers sent = counting(10'000'019);  // more than CUDA's staging holds
  const std::unique_ptr<Memory> memory = device->allocate(bytes_of(sent));
  const std::unique_ptr<Queue> queue = device->make_queue();
  for (const int64_t cut : {0, 1, 700'001}) {
    Numbers received(sent.size());
    const KernelArgument start{memory.get(), 0};
    const KernelArgument rest{memory.get(), 4 * cut};
    queue->upload(start, sent.data(), rest.value);
    queue->upload(rest, sent.data() + cut, bytes_of(sent) - rest.value);
    queue->download(received.data() + cut, rest, bytes_of(sent) - rest.value);
    queue->download(received.data(), start, rest.value);
    queue->wait();
    EXPECT_TRUE(received == sent) << cut;
  }
}

TEST_P(Driver, ReplaysAndWaitsForNothing) {
  const std::unique_ptr<Queue> queue = device->make_queue();
  EXPECT_NO_THROW(queue->replay(*queue->record({})));
  EXPECT_NO_THROW(queue->wait());
}

TEST_P(Driver, TimesALaunch) {
  const std::unique_ptr<Function> function = build_doubling();
  Numbers numbers = counting(kThreads);
  const std::unique_ptr<Memory> memory = device->allocate(bytes_of(numbers));
  const KernelArgument x{memory.get(), 0};
  const std::unique_ptr<Queue> queue = device->make_queue();
  queue->upload(x, numbers.data(), bytes_of(numbers));
  const Dispatch dispatch{function.get(), 1, {x, x, {.value = 1}}};
  EXPECT_GT(queue->time({&dispatch, 1})[0], 0);
  queue->download(numbers.data(), x, bytes_of(numbers));
  queue->wait();
  EXPECT_EQ(numbers[10], 21);
}

TEST_P(Driver, RunsWhatTheCacheKept) {
  build_doubling();
  ASSERT_EQ(cache.entries().size(), 1);
  check_two_launches(*build_doubling(), 3, /*is_recorded=*/false);
  EXPECT_EQ(cache.entries().size(), 1);
}

TEST_P(Driver, GivesTheLogOfAFailedBuild) {
  const std::vector<KernelSource> sources{doubling(GetParam()), {"int f() { misspelt(); }", 1}};
  EXPECT_ERROR(device->build(sources, 2, cache), "misspelt");
}

TEST_P(Driver, SaysThatMemoryIsTooSmall) {
  EXPECT_ERROR(device->allocate(2 * device->info().memory_bytes), "too little memory on");
}

TEST_P(Driver, OpensADeviceOnceAndRefusesOtherNumbers) {
  EXPECT_EQ(&open_device(GetParam(), device->info().number), device);
  EXPECT_ERROR(open_device(GetParam(), 99), "there is no device 99; this target has 0 (");
  EXPECT_ERROR(open_device(GetParam(), -1), "there is no device -1");
}

TEST_P(Driver, RefusesAForkedChildAndLetsItCleanUp) {
  std::unique_ptr<Queue> queue = device->make_queue();
  const pid_t child = fork();
  if (child == 0) {
    queue.reset();
    try {
      open_device(GetParam(), std::nullopt);
    } catch (const Error&) {
      _exit(0);
    }
    _exit(1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_NO_THROW(refuse_after_fork());
}

INSTANTIATE_TEST_SUITE_P(, Driver, testing::Values(Api::OpenCl, Api::Cuda), [](const auto& info) {
  return info.param == Api::Cuda ? "cuda" : "opencl";
});

TEST(Devices, TakesOnlyAGpuForTheBest) {
  if (std::ranges::any_of(list_devices(), &DeviceInfo::is_gpu)) {
    EXPECT_TRUE(open_device(std::nullopt, std::nullopt).info().is_gpu);
  } else {
    EXPECT_ERROR(open_device(std::nullopt, std::nullopt), "no GPU was found");
  }
}

}  // namespace
}  // namespace kiln::gpu
