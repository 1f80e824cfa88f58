// What crosses between the host and a device, and when the host waits.
#include <thread>

#include "compose/control.h"
#include "gpu/errors.h"
#include "gpu/harness.h"
#include "ops/update_cache.h"
#include "targets/gpu/stream.h"

namespace kiln::testing {
namespace {

using gpu::KernelArgument;
using gpu::Return;

struct Traffic {
  int64_t uploaded = 0;  // these three in bytes
  int64_t downloaded = 0;
  int64_t copied = 0;
  int64_t kernels = 0;  // that were launched one by one
  int64_t waits = 0;
};

class CountingQueue final : public gpu::Queue {
 public:
  CountingQueue(std::unique_ptr<Queue> real, Traffic& traffic)
      : real_(std::move(real)), traffic_(traffic) {}

  void upload(KernelArgument to, const void* from, int64_t bytes) override {
    traffic_.uploaded += bytes;
    real_->upload(to, from, bytes);
  }
  void download(void* to, KernelArgument from, int64_t bytes) override {
    traffic_.downloaded += bytes;
    real_->download(to, from, bytes);
  }
  void copy(KernelArgument to, KernelArgument from, int64_t bytes) override {
    traffic_.copied += bytes;
    real_->copy(to, from, bytes);
  }
  void launch(std::span<const gpu::Dispatch> dispatches) override {
    traffic_.kernels += std::ssize(dispatches);
    real_->launch(dispatches);
  }
  void wait() override {
    ++traffic_.waits;
    real_->wait();
  }
  std::unique_ptr<gpu::CommandGraph> record(std::span<const gpu::Dispatch> dispatches) override {
    return real_->record(dispatches);
  }
  void replay(const gpu::CommandGraph& commands) override { real_->replay(commands); }
  std::unique_ptr<gpu::Fence> signal() override { return real_->signal(); }
  void await(const gpu::Fence& fence) override { real_->await(fence); }
  std::vector<double> time(std::span<const gpu::Dispatch> dispatches) override {
    return real_->time(dispatches);
  }

 private:
  std::unique_ptr<Queue> real_;
  Traffic& traffic_;
};

class CountingDevice final : public gpu::Device {
 public:
  explicit CountingDevice(Device& real) : real_(real) {}

  const gpu::DeviceInfo& info() const override { return real_.info(); }
  std::unique_ptr<gpu::Memory> allocate(int64_t bytes) override { return real_.allocate(bytes); }
  std::unique_ptr<gpu::Memory> allocate_mapped(int64_t bytes) override {
    return real_.allocate_mapped(bytes);
  }
  std::vector<std::unique_ptr<gpu::Function>> build(std::span<const gpu::KernelSource> sources,
                                                    int threads, KernelCache& cache) override {
    return real_.build(sources, threads, cache);
  }
  std::unique_ptr<gpu::Queue> make_queue() override {
    return std::make_unique<CountingQueue>(real_.make_queue(), traffic);
  }

  Traffic traffic;

 private:
  Device& real_;
};

// A recipe on one device, whose traffic is counted.
class Counted {
 public:
  Counted(const Recipe& recipe, const gpu::DeviceInfo& info)
      : oracle(recipe), model_(recipe), device_(gpu::open_device(info.api, info.number)) {
    static KernelCache cache;
    target_ = gpu::make_target(device_, {info.machine}, 1, cache);
    fuse(model_.graph(), target_->passes());
    plan_ = target_->compile(model_.take_graph());
  }

  gpu::Streams& streams() { return *target_->streams(); }
  Traffic take_traffic() { return std::exchange(device_.traffic, {}); }

  // On the host's tensors. It runs twice, and counts the second time.
  Traffic expect_like_ref(const Tensors& inputs) {
    const Tensors expected = oracle.run_ref(inputs);
    for (int i = 0; i < 2; ++i) {
      take_traffic();
      const Tensors results = model_.run(*plan_, inputs);
      for (size_t j = 0; j < expected.size(); ++j)
        EXPECT_TRUE(is_close(results[j], expected[j], 1e-5));
    }
    return take_traffic();
  }

  // The results stay on the device. `like` has the sizes that `inputs` have without their room.
  Tensors run(gpu::Stream& stream, const Tensors& inputs, const Tensors& like, Request request) {
    for (const Tensor& input : inputs) stream.acquire(input);
    request.stream = &stream;
    request.stays_on_device.assign(oracle.graph().outputs().size(), true);
    Bindings bindings = model_.bindings(like);
    return plan_->run(inputs, bindings, request);
  }

  Tensors run_without_waiting(const Tensors& inputs) {
    std::unique_ptr<gpu::Stream> stream = streams().begin(Return::AtOnce);
    Tensors results = run(*stream, inputs, inputs, {});
    streams().end(std::move(stream), inputs, results);
    return results;
  }

  Tensor moved(const Tensor& x, Side side) {
    gpu::Stream stream(device_);
    stream.begin(Return::WhenDone, std::nullopt);
    stream.acquire(x);
    Tensor copy = stream.clone(x, side);
    stream.end({}, {copy});
    return copy;
  }

  Model oracle;

 private:
  Model model_;
  CountingDevice device_;
  std::unique_ptr<kiln::Target> target_;
  std::unique_ptr<Plan> plan_;
};

void on_every_device(const Recipe& recipe, const std::function<void(Counted&)>& test) {
  for (const gpu::DeviceInfo& info : gpu::list_devices()) {
    SCOPED_TRACE(format("{} ({})", info.name, target_name(info.api)));
    Counted counted(recipe, info);
    test(counted);
  }
}

constexpr int64_t kRowBytes = 64 * sizeof(float);

// It carries a row, captures all of them, and stacks what it carries.
Recipe recurrence(bool has_condition) {
  return [=](Model& m) {
    const Value x = m.pointwise(Fn::Neg, {m.input({"n", 64})});
    const auto body = [&](Builder& b, Value iteration, const Values& carried) {
      const Value state = b.pointwise(Fn::Add, {carried[0], slice_at(b, x, iteration)});
      const Value goes_on =
          has_condition ? b.pointwise(Fn::Less, {iteration, b.scalar(DType::I64, 9)}) : Value();
      return LoopState{goes_on, {state}, {state}};
    };
    return loop(m, x.dim(0), {{}, {m.slice(x, 0, 0, 1)}}, body);
  };
}

TEST(Residency, ACountedLoopSendsOnlyItsIterationNumbersAndWaitsOnce) {
  on_every_device(recurrence(false), [](Counted& counted) {
    constexpr int64_t kRows = 50;
    const Traffic traffic = counted.expect_like_ref(counted.oracle.random_inputs({{"n", kRows}}));
    EXPECT_EQ(traffic.uploaded, kRows * (kRowBytes + sizeof(int64_t)));
    EXPECT_LE(traffic.downloaded, (kRows + 1) * kRowBytes + sizeof(int32_t));
    EXPECT_LE(traffic.copied, 6 * kRows * kRowBytes);  // and not all rows in each iteration
    EXPECT_EQ(traffic.waits, 1);
    EXPECT_EQ(traffic.kernels, 0);
    counted.expect_like_ref(counted.oracle.random_inputs({{"n", 2500}}));
  });
}

TEST(Residency, ALoopWithAConditionFetchesOnlyThat) {
  on_every_device(recurrence(true), [](Counted& counted) {
    constexpr int64_t kIterations = 10;
    const Traffic traffic = counted.expect_like_ref(counted.oracle.random_inputs({{"n", 50}}));
    EXPECT_LE(traffic.downloaded, (kIterations + 1) * (kRowBytes + 1 + sizeof(int32_t)));
    EXPECT_EQ(traffic.waits, kIterations + 1);
  });
}

TEST(Residency, RowsThatGrowAreReadWhereTheyLie) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({"n", 64});
    const auto body = [&](Builder& b, Value iteration, const Values& carried) {
      const Value last = slice_at(b, carried[0], iteration);
      return LoopState{{}, {b.pointwise(Fn::Add, {last, slice_at(b, x, iteration)})}};
    };
    return loop(m, x.dim(0), {.carried = {m.weights({1, 64})}, .growing = 1}, body);
  };
  on_every_device(recipe, [](Counted& counted) {
    constexpr int64_t kRows = 100;
    const Traffic traffic = counted.expect_like_ref(counted.oracle.random_inputs({{"n", kRows}}));
    EXPECT_LE(traffic.copied, 6 * kRows * kRowBytes);
    EXPECT_EQ(traffic.waits, 1);
  });
}

TEST(Residency, ABranchFetchesOnlyItsCondition) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.pointwise(Fn::Neg, {m.input({"n", 64})});
    const Value y = conditional(
        m, m.pointwise(Fn::Not, {m.input({}, DType::Bool)}),
        [&](Builder& b) { return Values{b.pointwise(Fn::Neg, {x})}; },
        [&](Builder&) { return Values{x}; })[0];
    return Values{m.pointwise(Fn::Neg, {y})};
  };
  on_every_device(recipe, [](Counted& counted) {
    for (const int64_t flag : {0, 1}) {
      Tensors inputs = counted.oracle.random_inputs({{"n", 20}});
      inputs[1] = Tensor::from_integers(DType::Bool, {}, {flag});
      const Traffic traffic = counted.expect_like_ref(inputs);
      EXPECT_EQ(traffic.uploaded, 20 * kRowBytes + 1);
      EXPECT_EQ(traffic.downloaded, 20 * kRowBytes + 1);
    }
  });
}

TEST(Residency, AResultThatAnotherLibraryHasTakenIsCopiedBeforeKernelsReadIt) {
  const Recipe recipe = [](Model& m) {
    const Value x = m.input({4, 64});
    const auto body = [&](Builder& b, Value iteration, const Values& carried) {
      return LoopState{{}, {b.pointwise(Fn::Add, {carried[0], slice_at(b, x, iteration)})}};
    };
    return loop(m, x.dim(0), {{}, {m.weights({1, 64})}}, body);
  };
  on_every_device(recipe, [](Counted& counted) {
    const Tensor x = counted.moved(counted.oracle.random_inputs()[0], Side::Device);
    const auto copied = [&] {
      counted.take_traffic();
      counted.run_without_waiting({x});
      return counted.take_traffic().copied;
    };
    const int64_t in_place = copied();
    gpu::block_of(x).is_exposed = true;
    EXPECT_EQ(copied(), in_place + x.byte_count());
  });
}

TEST(Residency, ACacheThatIsUpdatedInPlaceIsNotPoisoned) {
  const Recipe recipe = [](Model& m) {
    const Value past = m.input({"past"});
    const Value rows =
        m.gather(m.constant(float_vector({7, 8, 9})), {0}, {m.input({1}, DType::I64)});
    return Values{m.concat({past, rows}, 0), m.pointwise(Fn::Neg, {rows})};
  };
  on_every_device(recipe, [](Counted& counted) {
    const Tensor cache = counted.moved(float_vector({1, 2, 0, 0}), Side::Device);
    const Tensor outside = integer_vector({3});
    std::unique_ptr<gpu::Stream> stream = counted.streams().begin(Return::AtOnce);
    const Tensors results = counted.run(*stream, {cache, outside}, {float_vector({1, 2}), outside},
                                        {.destinations = {cache, {}}, .capacities = {4}});
    counted.streams().end(std::move(stream), {}, results);
    EXPECT_EQ(counted.moved(cache, Side::Host).doubles()[0], 1);
    EXPECT_TRUE(std::isnan(counted.moved(results[1], Side::Host).doubles()[0]));
  });
}

// One step of a cache of 3 rows, which has room for 100, and must come to hold 4.
void expect_update_in_place(const Recipe& recipe) {
  on_every_device(recipe, [](Counted& counted) {
    const Tensors dense = counted.oracle.random_inputs({{"past", 3}});
    std::vector<double> room = dense[0].doubles();
    room.resize(100 * 64, NAN);
    const Tensor cache =
        counted.moved(Tensor::from_doubles(DType::F32, {1, 1, 100, 64}, room), Side::Device);

    std::unique_ptr<gpu::Stream> stream = counted.streams().begin();
    counted.take_traffic();
    const Tensors results = counted.run(*stream, {cache, dense[1]}, dense,
                                        {.destinations = {cache}, .capacities = {100}});
    const Traffic traffic = counted.take_traffic();
    EXPECT_TRUE(same_memory(results[0], cache));
    EXPECT_EQ(traffic.kernels, 1);
    EXPECT_LE(traffic.uploaded, kRowBytes + sizeof(int32_t));
    EXPECT_EQ(traffic.copied + traffic.downloaded, 0);
    EXPECT_TRUE(is_close(stream->extract(cache, 0, {1, 1, 4, 64}, Side::Host),
                         counted.oracle.run_ref(dense)[0], 0));
    counted.expect_like_ref(dense);
  });
}

TEST(Residency, AConcatGrowsInPlace) {
  expect_update_in_place([](Model& m) {
    const Value past = m.input({1, 1, "past", 64});
    return Values{m.concat({past, m.pointwise(Fn::Neg, {m.input({1, 1, 1, 64})})}, 2)};
  });
}

TEST(Residency, AnUpdateInPlaceClearsTheRoomThatItTakes) {
  expect_update_in_place([](Model& m) {
    const Values inputs{m.input({1, 1, "past", 64}), m.input({1, 1, 1, 64}),
                        m.constant(Tensor::from_integers(DType::I64, {1, 1, 1, 1}, {2}))};
    return Values{m.add(UpdateCache{inputs[0].dim(2) + 1}, inputs)};
  });
}

TEST(Residency, RunsOnTwoStreamsShareAnArenaAndResultsWithoutWaiting) {
  const Recipe recipe = [](Model& m) { return Values{m.pointwise(Fn::Neg, {m.input({"n", 64})})}; };
  on_every_device(recipe, [](Counted& counted) {
    const Tensors first = counted.oracle.random_inputs({{"n", 1 << 13}});
    Tensors values{counted.moved(first[0], Side::Device)};
    counted.take_traffic();
    std::array streams{counted.streams().begin(), counted.streams().begin()};
    for (int i = 0; i < 21; ++i) {
      gpu::Stream& stream = *streams[i % 2];
      stream.begin(Return::AtOnce, std::nullopt);
      Tensors results = counted.run(stream, values, values, {});
      stream.end(values, results);
      values = std::move(results);
    }
    const Traffic traffic = counted.take_traffic();
    EXPECT_EQ(traffic.waits + traffic.downloaded, 0);
    EXPECT_TRUE(same_bits(counted.moved(values[0], Side::Host), counted.oracle.run_ref(first)[0]));
  });
}

TEST(Residency, AnIndexOutOfRangePoisonsTheResultsAndIsReportedOnce) {
  const Recipe recipe = [](Model& m) {
    m.set_origin({std::make_shared<SourceNode>(SourceNode{"lookup", "Gather"})});
    const Value table = m.constant(float_vector({7, 8, 9}));
    return Values{m.gather(table, {0}, {m.input({2}, DType::I64)})};
  };
  on_every_device(recipe, [](Counted& counted) {
    const Tensor inside = counted.moved(integer_vector({0, 2}), Side::Device);
    const Tensor outside = counted.moved(integer_vector({0, 3}), Side::Device);
    const auto error = [](const Tensor& x) { return gpu::block_of(x).last_use().error; };
    for (const bool synchronizes : {false, true}) {
      counted.take_traffic();
      const Tensor good = counted.run_without_waiting({inside})[0];
      const Tensor bad = counted.run_without_waiting({outside})[0];
      EXPECT_EQ(counted.take_traffic().waits, 0);

      for (const double x : counted.moved(bad, Side::Host).doubles()) EXPECT_TRUE(std::isnan(x));
      EXPECT_EQ(counted.moved(good, Side::Host).doubles(), (std::vector<double>{7, 9}));
      EXPECT_FALSE(error(good).has_failed());
      EXPECT_TRUE(error(bad).has_failed());
      EXPECT_ERROR(synchronizes ? counted.streams().synchronize()
                                : void(counted.run_without_waiting({inside})),
                   "after it had returned: node \"lookup\" (Gather): an index is out of range");
      counted.streams().synchronize();
    }
  });
}

TEST(RunsInFlight, WaitsForALaterRunThatAnotherThreadAddedFirst) {
  struct Fence final : gpu::Fence {
    bool is_reached() const override { return was_awaited; }
    void wait() const override { was_awaited = true; }

    mutable bool was_awaited = false;
  };
  const auto [first, second, third] =
      std::array{std::make_shared<Fence>(), std::make_shared<Fence>(), std::make_shared<Fence>()};
  gpu::RunsInFlight runs;
  std::thread([&, fence = third] { runs.add({{nullptr, fence}}); }).join();
  runs.add({{nullptr, first}});
  runs.add({{nullptr, second}});
  runs.wait();
  EXPECT_TRUE(second->was_awaited && third->was_awaited);
  EXPECT_EQ(first.use_count(), 1);  // The second stands in for it.
}

}  // namespace
}  // namespace kiln::testing
