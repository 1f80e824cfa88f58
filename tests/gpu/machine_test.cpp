// What is made of a driver's answers, and that kernels keep to it.
#include <set>

#include "gpu/errors.h"
#include "gpu/harness.h"
#include "ops/quantize.h"
#include "support/quants.h"

namespace kiln::testing {
namespace {

using gpu::Machine;
using gpu::MatrixUnit;
using gpu::opencl::abilities_of;
using gpu::opencl::Properties;
using gpu::opencl::Vendor;

TEST(Abilities, TheSmallTuringChipsLackTensorCores) {
  const auto unit_of = [](const char* name, int architecture) {
    return gpu::cuda::abilities_of({name, architecture, 14, 64 << 10}).matrix_unit;
  };
  for (const char* name : {"NVIDIA GeForce GTX 1650", "GeForce GTX 1660 Ti with Max-Q Design",
                           "NVIDIA GeForce MX450", "NVIDIA T400 4GB", "NVIDIA T550 Laptop GPU",
                           "NVIDIA T600", "Quadro T1000", "Quadro T2000", "NVIDIA CMP 30HX"}) {
    EXPECT_EQ(unit_of(name, 75), MatrixUnit::None) << name;
  }
  for (const char* name : {"Tesla T4", "NVIDIA T4G", "GeForce RTX 2060", "Quadro RTX 4000"}) {
    EXPECT_EQ(unit_of(name, 75), MatrixUnit::Subgroup) << name;
  }
  EXPECT_EQ(unit_of("NVIDIA GeForce MX570", 86), MatrixUnit::Subgroup);
  EXPECT_EQ(unit_of("Tesla V100", 70), MatrixUnit::None);
}

TEST(Abilities, IntelsCoresAreSubslices) {
  const Machine gen9 = abilities_of(intel_gpu(false));
  EXPECT_EQ(gen9.multiprocessors, 3);
  EXPECT_EQ(gen9.subgroup_width, 8);
  EXPECT_EQ(gen9.max_threads, 128);
  EXPECT_TRUE(gen9.has_f64);
  EXPECT_FALSE(gen9.has_address_offsets);
  const Machine xe = abilities_of(intel_gpu(true));
  EXPECT_EQ(xe.multiprocessors, 6);
  EXPECT_EQ(xe.max_threads, 256);
  EXPECT_EQ(xe.core_registers, 2 * gen9.core_registers);
  EXPECT_FALSE(xe.has_f64);

  Properties older = intel_gpu(false);
  older.compute_units = 23;
  older.eus_per_subslice = older.threads_per_eu = 0;
  EXPECT_EQ(abilities_of(older).multiprocessors, 3);
  Properties newer = intel_gpu(true);
  newer.subgroup_sizes = {16, 32};
  EXPECT_EQ(abilities_of(newer).subgroup_width, 16);
}

TEST(Abilities, RdnaPairsItsComputeUnits) {
  const Machine gcn = abilities_of(amd_gpu(8, 64));
  const Machine rdna = abilities_of(amd_gpu(6, 32));
  EXPECT_EQ(gcn.core_local_bytes, 64 << 10);
  EXPECT_EQ(rdna.core_local_bytes, 128 << 10);
  EXPECT_EQ(rdna.core_registers, 2 * gcn.core_registers);
  EXPECT_EQ(gcn.subgroup_width, 32);
  EXPECT_EQ(rdna.subgroup_width, 32);
}

TEST(Abilities, NoSubgroupsWhereTheyAreNotCertain) {
  std::vector<Properties> devices(4, intel_gpu(true));
  devices[0].is_gpu = false;
  devices[1].subgroup_sizes.clear();
  devices[2].extensions = "cl_intel_subgroups_short cl_khr_subgroups cl_khr_subgroup_shuffle";
  devices[3].vendor = Vendor::Nvidia;
  devices.push_back(amd_gpu(8, 0));
  devices.push_back(amd_gpu(8, 64));
  devices.back().driver_version = "3075.10 (PAL,HSAIL)";
  for (const Properties& device : devices) {
    EXPECT_EQ(abilities_of(device).subgroup_width, 1);
    EXPECT_EQ(abilities_of(device).multiprocessors, device.compute_units);
  }
}

TEST(Abilities, OnlyAKnownCoreHasMoreThanAGroupMayTake) {
  Properties device{.compute_units = 2, .max_threads = 1024, .local_bytes = 48 << 10};
  EXPECT_EQ(abilities_of(device).core_local_bytes, 48 << 10);
  EXPECT_EQ(abilities_of(device).max_threads, 256);
  device.vendor = Vendor::Nvidia;
  EXPECT_EQ(abilities_of(device).core_local_bytes, 64 << 10);
  EXPECT_EQ(abilities_of(device).max_registers, 255);
  EXPECT_EQ(abilities_of(device).matrix_unit, MatrixUnit::None);
}

Values reductions(Model& m) {
  return {softmax(m, m.input({3, 9000}), {1}), m.reduce(Reduction::Sum, m.input({45, 37}), {1}),
          m.reduce(Reduction::Max, m.input({3000, 12}), {0}),
          m.reduce(Reduction::Sum, m.input({900, 7}, DType::I64), {0})};
}

Values layers(Model& m) {
  const Value x = m.conv(m.input({1, 8, 20, 21}), m.weights({40, 8, 3, 3}), square_window(3), 1);
  return {m.pool(Reduction::Max, x, square_window(2, 2))};
}

Values packed(Model& m) {
  const Value weights =
      m.add(Dequantize{}, {m.constant(random_quants(DType::I4, {2, 32, 24})), m.weights({2, 1, 24}),
                           m.constant(random_quants(DType::I4, {1, 1, 1}))});
  return {m.matmul(m.input({2, 64}), m.reshape(weights, {64, 24}))};
}

Recipe attention(int64_t width) {
  return [=](Model& m) {
    const Value x = m.input({2, 70, width});
    const Value products = m.matmul(x, m.transpose(m.input({2, 45, width}), {0, 2, 1}));
    const Value scores = m.pointwise(Fn::Mul, {products, m.scalar(DType::F32, 0.125)});
    return Values{m.matmul(softmax(m, scores, {2}), m.input({2, 45, width}))};
  };
}

std::vector<gpu::KernelSource> every_kind_of_kernel(const gpu::Context& context) {
  std::vector<gpu::KernelSource> sources;
  for (const Recipe& recipe :
       {Recipe(reductions), Recipe(layers), Recipe(packed), attention(64), attention(128)}) {
    std::ranges::copy(lowered(recipe, context).kernels.sources, std::back_inserter(sources));
  }
  return sources;
}

TEST(Limits, HoldForEveryKernel) {
  for (Machine machine : {Machine(), abilities_of(intel_gpu(true)), nvidia_machine(75)}) {
    for (const int threads : {1, 3, 24, 64, 100, 128, 384}) {
      for (const int64_t bytes : {512, 1000, 16 << 10, 32 << 10, 64 << 10}) {
        SCOPED_TRACE(format("{} threads, {} bytes", threads, bytes));
        machine.max_threads = threads;
        machine.local_bytes = bytes;
        for (const gpu::KernelSource& source : every_kind_of_kernel({machine, true})) {
          EXPECT_LE(source.threads, threads);
          EXPECT_LE(source.local_bytes, bytes);
        }
      }
    }
  }
}

TEST(Limits, LeaveLocalMemoryForSeveralGroups) {
  for (const auto& [name, machine] : known_machines()) {
    for (const gpu::KernelSource& source : every_kind_of_kernel({machine})) {
      EXPECT_LE(gpu::kFewestGroupsPerCore * source.local_bytes, machine.core_local_bytes) << name;
    }
  }
}

TEST(Limits, ThatNoKernelCanMeetAreRefused) {
  EXPECT_ERROR(lowered(layers, {{.local_bytes = 100}}), "this device allows 256 and 100");
}

TEST(Limits, OnlyKernelsThatShuffleFixTheirSubgroups) {
  std::set<bool> seen;
  for (const gpu::KernelSource& source : every_kind_of_kernel({abilities_of(intel_gpu(true))})) {
    const bool shuffles = has(source.text, "SHUFFLE_XOR((u32)");
    EXPECT_EQ(has(source.text, "IN_SUBGROUPS(8)"), shuffles);
    seen.insert(shuffles);
  }
  EXPECT_EQ(seen.size(), 2);
}

struct SmallCase {
  const char* name;
  int max_threads;
  int64_t core_local_bytes;
  Recipe recipe;
};

class SmallDevice : public ::testing::TestWithParam<SmallCase> {};

TEST_P(SmallDevice, MatchesRef) {
  const SmallCase& c = GetParam();
  const auto shrink = [&](Machine& machine) {
    machine.max_threads = c.max_threads;
    machine.core_local_bytes = c.core_local_bytes;
  };
  expect_on(every_device(shrink), c.recipe, random_examples(c.recipe, {{}}));
}

INSTANTIATE_TEST_SUITE_P(With, SmallDevice,
                         ::testing::ValuesIn(std::vector<SmallCase>{
                             {"OneSumIn100", 100, 64 << 10,
                              [](Model& m) {
                                return Values{m.reduce(Reduction::Sum, m.input({3, 2000}), {1})};
                              }},
                             {"ReductionsIn1", 1, 64 << 10, reductions},
                             {"ReductionsIn24", 24, 64 << 10, reductions},
                             {"ReductionsIn384", 384, 64 << 10, reductions},
                             {"ReductionsInLittleMemory", 256, 1000, reductions},
                             {"LayersIn1", 1, 64 << 10, layers},
                             {"LayersIn24", 24, 64 << 10, layers},
                             {"LayersInLittleMemory", 100, 1000, layers},
                             {"PackedIn3", 3, 64 << 10, packed},
                             {"AttentionWithFewerKeys", 256, 64 << 10, attention(64)},
                             {"AttentionWithFewerRows", 256, 32 << 10, attention(64)},
                         }),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace kiln::testing
