#include "targets/gpu/cuda/nvrtc.h"

#include "gpu/errors.h"

namespace kiln::gpu::cuda {
namespace {

constexpr const char* kDivide =
    R"(extern "C" __global__ void run(float* x, int n) { x[threadIdx.x] /= n; })";

bool has(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

TEST(Nvrtc, MakesACubinAndReportsSpills) {
  for (const int architecture : {75, 90}) {
    const Compiled compiled = Nvrtc(architecture).compile(kDivide);
    EXPECT_TRUE(compiled.code.starts_with("\177ELF"));
    EXPECT_TRUE(has(compiled.log, ("sm_" + std::to_string(architecture)).c_str())) << compiled.log;
    EXPECT_TRUE(has(compiled.log, " 0 bytes spill stores")) << compiled.log;
  }
}

TEST(Nvrtc, MakesPtxWithoutFastMathForADeviceThatItDoesNotKnow) {
  const std::string ptx = Nvrtc(990).compile(kDivide).code;
  EXPECT_TRUE(has(ptx, ".entry run(")) << ptx;
  EXPECT_TRUE(has(ptx, "div.rn.f32")) << ptx;
}

TEST(Nvrtc, TakesClustersAndDependentLaunchesOnHopper) {
  const Compiled compiled = Nvrtc(90).compile(R"(
      extern "C" __global__ __cluster_dims__(2, 1, 1) void run(float* x) {
        asm volatile("griddepcontrol.wait;" ::: "memory");
        *x = 1;
      })");
  EXPECT_TRUE(has(compiled.log, "entry function 'run'")) << compiled.log;
}

TEST(Nvrtc, DescribesAllThatShapesTheCode) {
  EXPECT_NE(Nvrtc(75).description(), Nvrtc(90).description());
}

TEST(Nvrtc, GivesTheLogOfABadSource) {
  EXPECT_ERROR(Nvrtc(75).compile("__global__ void run() { misspelt = 1; }"), "misspelt");
}

}  // namespace
}  // namespace kiln::gpu::cuda
