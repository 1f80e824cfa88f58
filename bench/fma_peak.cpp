// Prints the GFLOP/s of f32 multiply-adds that one core reaches with nothing else to do.
// The argument, if any, is the most bytes in a vector.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace {

// More independent sums than any core has in flight, and few enough for 16 registers.
constexpr int kSums = 12;
constexpr int kTurns = 200'000;

volatile float opaque = 0.5F;

template <int kBytes>
double gflops_once() {
  using Vector [[gnu::vector_size(kBytes)]] = float;
  const Vector factor = Vector{} + opaque;
  std::array<Vector, kSums> sums{};
  for (Vector& sum : sums) sum += opaque;

  const auto start = std::chrono::steady_clock::now();
  for (int turn = 0; turn < kTurns; ++turn) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < kBytes / 4; ++lane) opaque = sum[lane] / 2;
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return 2.0 * kTurns * kSums * kBytes / 4 / seconds.count() / 1e9;
}

}  // namespace

int main(int argc, char** argv) {
  const long most_bytes = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 64;
  double best = 0;
  for (int i = 0; i < 200; ++i) {
    best = std::max(best, gflops_once<16>());
    if (most_bytes >= 32) best = std::max(best, gflops_once<32>());
    if (most_bytes >= 64) best = std::max(best, gflops_once<64>());
  }
  std::printf("%.1f\n", best);
}
