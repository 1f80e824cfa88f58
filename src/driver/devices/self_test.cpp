#include "driver/devices/self_test.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <random>

#include "compose/attention.h"
#include "driver/pipeline.h"
#include "ops/indexing.h"
#include "ops/quantize.h"
#include "ops/scan.h"
#include "ops/update_cache.h"
#include "runtime/thread_pool.h"
#include "targets/gpu/drivers.h"
#include "targets/gpu/gpu.h"
#include "targets/gpu/kernel_limits.h"
#include "targets/gpu/shared_library.h"
#include "targets/ref/ref.h"

namespace kiln::driver {
namespace {

// One graph with a result for each family, so that all its kernels are built side by side. Sizes
// are uneven, so that edges are tested too.
class Probe {
 public:
  explicit Probe(bool uses_halves) {
    add("matrix product", product());
    add("convolution", convolution());
    add("attention", attention());
    add("depthwise convolution", depthwise());
    add("product of 4-bit weights", packed_product(9));
    if (uses_halves) return;  // The rest is the same in either precision.
    add("product of one term", b_.matmul(input({1, 1}), weights({1, 4})));
    add("one row by 4-bit weights", packed_product(1));
    add("cache update", cache_update());
    add("reduction", softmax());
    add("gather", gather());
    add("comparison of integers", widened_comparison());
    add("scan", b_.add(Scan{Reduction::Sum, 1}, {input({5, 19})}));
    add("scatter", b_.add(Scatter{{0}, Reduction::Sum}, {input({7, 6}), input({4, 6}), rows()}));
  }

  // The results of two runs in a row. The second replays recorded launches, and has new inputs, or
  // what the first has left behind would pass.
  Tensors run_on(Target& target) && {
    graph_->set_outputs(results_);
    const std::unique_ptr<Plan> plan = make_plan(std::move(graph_), {}, target);
    Tensors results;
    for (int run = 0; run < 2; ++run) {
      Bindings bindings = *guards_.match(inputs_);
      std::ranges::move(plan->run(inputs_, bindings, {}), std::back_inserter(results));
      for (Tensor& input : inputs_) {
        if (input.dtype() == DType::F32) input = random(input.sizes());
      }
    }
    return results;
  }

  const std::vector<std::string_view>& families() const { return families_; }

 private:
  static Window three_by_three() { return {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}; }

  Expr product() {
    const Expr sums(b_, b_.matmul(input({37, 40}), weights({40, 24})));
    return max(sums + weights({24}), 0);
  }

  Value packed_product(int64_t rows) {
    std::vector<int64_t> quants(size_t{2} * 32 * 24);
    for (int64_t& quant : quants) quant = static_cast<int64_t>(generator_() % 16);
    const Value real =
        b_.add(Dequantize{}, {b_.constant(Tensor::from_integers(DType::U4, {2, 32, 24}, quants)),
                              weights({2, 1, 24}),
                              b_.constant(Tensor::from_integers(DType::U4, {1, 1, 1}, {8}))});
    return b_.matmul(input({rows, 64}), b_.reshape(real, {64, 24}));
  }

  Expr convolution() {
    return sigmoid({b_, b_.conv(input({1, 4, 9, 7}), weights({16, 4, 3, 3}), three_by_three(), 1)});
  }

  // It is causal: the queries are the last of the keys.
  Value attention() {
    AttentionCall call{input({1, 2, 9, 16}), input({1, 2, 35, 16}), input({1, 2, 35, 16})};
    call.end_at(query_positions(integer({}, 26), 9) + 1);
    return attend(b_, call);
  }

  Value cache_update() {
    return b_.add(UpdateCache{8},
                  {input({1, 2, 5, 16}), input({1, 2, 3, 16}), integer({1, 1, 1, 1}, 4)});
  }

  // Its pixels come channels-last, as they lie within a model.
  Value depthwise() {
    const Value x = b_.transpose(input({1, 5, 6, 8}), {0, 3, 1, 2});
    return b_.transpose(b_.conv(x, weights({8, 1, 3, 3}), three_by_three(), 8), {0, 2, 3, 1});
  }

  Expr softmax() {
    const Expr x = input({3, 600});
    const Expr powers = exp(x - x.reduce(Reduction::Max, {1}));
    return powers / powers.reduce(Reduction::Sum, {1});
  }

  Expr gather() {
    const Expr x(b_, b_.gather(input({7, 12}), {0}, {rows()}));
    // This is infinity times 0, which is NaN unless a compiler takes liberties.
    const Expr undefined = (abs(x) + 1) / 0 * 0;
    return select(equal(undefined, undefined), 9, erf(x) + tanh(x) * sqrt(abs(x)));
  }

  // Mesa 22.3 finds this false for every number.
  Expr widened_comparison() {
    return given(Tensor::from_integers(DType::I32, {4}, {-7, 2, 3, 1 << 30})).cast(DType::I64) < 3;
  }

  void add(std::string_view family, Value result) {
    families_.push_back(family);
    results_.push_back(result);
  }

  // From -1 to 1, and exact as halves.
  Tensor random(const Sizes& sizes) {
    std::vector<double> values(element_count(sizes));
    for (double& value : values) value = static_cast<double>(generator_() % 513) / 256 - 1;
    return Tensor::from_doubles(DType::F32, sizes, values);
  }

  Value weights(const Sizes& sizes) { return b_.constant(random(sizes)); }
  Expr input(const Sizes& sizes) { return given(random(sizes)); }
  Expr integer(const Sizes& ones, int64_t value) {
    return given(Tensor::from_integers(DType::I64, ones, {value}));
  }
  Value rows() { return given(Tensor::from_integers(DType::I64, {4, 1}, {6, 0, -1, 3})); }

  Expr given(const Tensor& tensor) {
    inputs_.push_back(tensor);
    std::vector<Guards::DeclaredSize> sizes;
    for (const int64_t size : tensor.sizes()) sizes.push_back({size});
    return {b_, graph_->add_parameter({tensor.dtype(), guards_.add_input(sizes)})};
  }

  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Guards guards_;
  Builder b_{*graph_, guards_};
  std::minstd_rand generator_;
  Tensors inputs_;
  Values results_;
  std::vector<std::string_view> families_;
};

// To within `tolerance` of the largest element. NaN is close to nothing.
bool is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  const std::vector<double> wanted = expected.doubles();
  double largest = 0;
  for (const double value : wanted) largest = std::max(largest, std::abs(value));
  return std::ranges::equal(actual.doubles(), wanted, [&](double a, double b) {
    return std::abs(a - b) <= tolerance * largest;
  });
}

// The families whose results are wrong.
std::vector<std::string_view> test(gpu::Device& device, bool uses_halves, KernelCache& cache) {
  const std::unique_ptr<Target> target =
      gpu::make_target(device, {device.info().machine, uses_halves}, default_threads(), cache);
  const Tensors results =
      gpu::until_kernels_fit([&] { return Probe(uses_halves).run_on(*target); });
  Probe oracle(uses_halves);
  const std::vector<std::string_view> families = oracle.families();
  const Tensors expected = std::move(oracle).run_on(*ref::make_target(1));
  std::vector<std::string_view> wrong;
  for (size_t i = 0; i < families.size(); ++i) {
    const auto is_right = [&](size_t place) {
      return is_close(results[place], expected[place], uses_halves ? 4e-3 : 1e-4);
    };
    if (!is_right(i) || !is_right(families.size() + i)) wrong.push_back(families[i]);
  }
  return wrong;
}

// Any error but a lack of memory is the fault of the device or its driver.
std::string judge(gpu::Device& device) try {
  KernelCache cache;
  // The last round loads the code that the first has kept, as a warm start does.
  for (const bool uses_halves : {false, true, false}) {
    const std::vector<std::string_view> wrong = test(device, uses_halves, cache);
    if (wrong.empty()) continue;
    fail("wrong results from {} in {}", join(wrong, std::identity()), uses_halves ? "f16" : "f32");
  }
  return std::string(kPassed);
} catch (const gpu::OutOfMemory&) {
  throw;
} catch (const Error& error) {
  return format("{}{:.2000}", kFailed, error.what());
}

std::string outcome(std::span<const char* const> arguments) {
  if (arguments.size() < 3) fail("it is for graphkiln's library to call");
  for (const char* path : arguments.subspan(3)) gpu::SharedLibrary::open(path);
  const bool is_cuda = arguments[0] == gpu::target_name(gpu::Api::Cuda);
  gpu::Device& device =
      gpu::open_device(is_cuda ? gpu::Api::Cuda : gpu::Api::OpenCl, std::stoi(arguments[1]));
  if (identity_of(device.info()) != arguments[2]) {
    fail("a new process finds another device or driver under its number");
  }
  return judge(device);
}

}  // namespace

std::string identity_of(const gpu::DeviceInfo& device) {
  return format("{}\n{}\n{}\n{}", gpu::target_name(device.api), device.name, device.driver,
                device.compiler);
}

std::vector<std::string> self_test_arguments(const gpu::DeviceInfo& device) {
  std::vector<std::string> arguments{std::string(gpu::target_name(device.api)),
                                     std::to_string(device.number), identity_of(device)};
  std::ranges::move(gpu::opened_libraries(), std::back_inserter(arguments));
  return arguments;
}

void self_test_main(std::span<const char* const> arguments) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // or a hang would outlive the caller
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
  setenv("GRAPHKILN_CACHE_MIB", "0", 1);  // The driver's compiler is under test too.
  std::string text;
  try {
    text = outcome(arguments);
  } catch (const std::exception& error) {
    text = format("{}{:.2000}", kStopped, error.what());
  }
  std::fflush(nullptr);
  std::fputs(text.c_str(), stderr);
}

}  // namespace kiln::driver
