// The PTX that the kernels spell out, after NVIDIA's description of its instruction set. Each takes
// its operands in the order in which the asm statement lists them.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <string_view>

#include "emulator/interface.h"
#include "emulator/threads.h"

namespace kiln::emulator {
namespace {

struct Statement {
  uint64_t operator[](size_t i) const {
    uint64_t word = 0;
    std::memcpy(&word, operands[i].address, operands[i].bytes);
    return word;
  }
  void set(size_t i, uint64_t word) const {
    std::memcpy(operands[i].address, &word, operands[i].bytes);
  }
  float& real(size_t i) const { return *static_cast<float*>(operands[i].address); }
  uint64_t last(size_t back = 0) const { return (*this)[operands.size() - 1 - back]; }

  std::string_view text;
  std::span<const Operand> operands;
};

unsigned lane() { return threadIdx.x % kWarp; }

float half_of(uint64_t word, size_t which = 0) {
  return __builtin_bit_cast(_Float16, static_cast<uint16_t>(word >> 16 * which));
}

const void* global_bytes(uint64_t address, int count) {
  if (address % count != 0) die("an address in global memory is not aligned");
  return reinterpret_cast<const void*>(address);
}

void load_if(const Statement& s) {
  const char* type = &s.text[s.text.find("ld.global.") + std::strlen("ld.global.")];
  const int bytes = *type == 'v' ? 4 * std::atoi(type + 1) : std::atoi(type + 1) / 8;
  if (s[4] != 0) std::memcpy(s.operands[0].address, global_bytes(s[5], bytes), bytes);
}

// The destination is spoilt at once, so that a copy which starts too early shows too.
void start_copy(const Statement& s, int bytes) {
  char* to = shared_bytes(s[0], bytes);
  const uint64_t taken = s.last();
  const void* from = taken > 0 ? global_bytes(s[1], bytes) : to;
  std::memset(to, -1, bytes);
  copies().start([=] {
    std::memset(to, 0, bytes);
    std::memmove(to, from, taken);
  });
}

// Eight threads give the rows of each of four 8 x 8 matrices.
void load_matrices(const Statement& s, bool is_transposed) {
  const auto rows = exchange({reinterpret_cast<uint64_t>(shared_bytes(s[4], 16))});
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](unsigned row, unsigned column) -> uint32_t {
      if (is_transposed) std::swap(row, column);
      return reinterpret_cast<const uint16_t*>(rows[8 * matrix + row][0])[column];
    };
    const unsigned column = lane() % 4 * 2;
    s.set(matrix, element(lane() / 4, column) | element(lane() / 4, column + 1) << 16);
  }
}

// 16 x 8 sums, over one or two blocks of 8 terms.
void multiply_in_warp(const Statement& s, size_t blocks) {
  Offer mine{};
  for (size_t i = 0; i < 3 * blocks; ++i) mine[i] = s[4 + i];
  const auto held = exchange(mine);
  for (size_t i = 0; i < 4; ++i) {
    const size_t row = lane() / 4;
    const size_t column = size_t{lane()} % 4 * 2 + i % 2;
    for (size_t k = 0; k < 8 * blocks; ++k) {
      s.real(i) += half_of(held[4 * row + k % 8 / 2][k / 8 * 2 + i / 2], k % 2) *
                   half_of(held[4 * column + k % 8 / 2][2 * blocks + k / 8], k % 2);
    }
  }
}

// 16 terms of a row of a matrix in shared memory, under the 128-byte swizzle.
std::array<float, 16> described_row(uint64_t descriptor, uint64_t row) {
  if (descriptor >> 62 != 1) die("a matrix descriptor has another swizzle");
  const uint64_t start = (descriptor & 0x3fff) * 16;
  const uint64_t stride = (descriptor >> 32 & 0x3fff) * 16;
  std::array<float, 16> terms{};
  for (size_t k = 0; k < terms.size(); k += 8) {
    const uint64_t address = start + row / 8 * stride + row % 8 * 128 + 2 * k;
    const char* piece = shared_bytes(address ^ (address >> 7 & 7) << 4, 16);
    std::copy_n(reinterpret_cast<const _Float16*>(piece), 8, &terms[k]);
  }
  return terms;
}

void multiply_in_warpgroup(const Statement& s) {
  const std::vector<Operand> sums(s.operands.begin(), s.operands.end() - 2);
  if (std::atoi(&s.text[s.text.find("m64n") + 4]) != 2 * std::ssize(sums))
    die("a product has the wrong number of sums");
  products().start([sums, left = s.last(1), right = s.last()] {
    const uint64_t row = threadIdx.x / kWarp % 4 * 16 + lane() / 4;
    const std::array a{described_row(left, row), described_row(left, row + 8)};
    for (size_t i = 0; i < sums.size(); ++i) {
      const auto b = described_row(right, i / 4 * 8 + size_t{lane()} % 4 * 2 + i % 2);
      for (size_t k = 0; k < b.size(); ++k)
        *static_cast<float*>(sums[i].address) += a[i / 2 % 2][k] * b[k];
    }
  });
}

void await_warpgroup(const Statement& s) {
  products().wait(s[0]);
  exchange({});
}

void pass_cluster_barrier(const Statement& s) {
  if (s.text.find("arrive") != std::string_view::npos) arrive_in_cluster();
  if (s.text.find("wait") != std::string_view::npos) wait_for_cluster();
}

void map_to_member(const Statement& s) {
  s.set(0, s[0] + (shared_memory_of(s[1]) - shared_memory));
}

void round_to_half(const Statement& s) {
  s.set(0, __builtin_bit_cast(uint16_t, static_cast<_Float16>(s.real(1))));
}

void read_clock(const Statement& s) {
  s.set(0, std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1));
}

void nothing(const Statement& /*unused*/) {}

using S = const Statement&;
constexpr auto kInstructions = std::to_array<std::pair<std::string_view, void (*)(S)>>({
    {"cvt.f32.f16", [](S s) { s.real(0) = half_of(s[1]); }},
    {"cvt.rn.f16.f32", round_to_half},
    {"ex2.approx", [](S s) { s.real(0) = std::exp2(s.real(1)); }},
    {"rcp.approx", [](S s) { s.real(0) = 1 / s.real(0); }},
    {"lop3.b32 %0, %0, %1, %2, 0xea", [](S s) { s.set(0, (s[0] & s[1]) | s[2]); }},
    {"ld.global", load_if},
    {"cp.async.cg", [](S s) { start_copy(s, 16); }},
    {"cp.async.ca", [](S s) { start_copy(s, static_cast<int>(s[2])); }},
    {"cp.async.commit_group", [](S) { copies().commit(); }},
    {"cp.async.wait_group", [](S s) { copies().wait(s[0]); }},
    {"m8n8.x4.shared", [](S s) { load_matrices(s, false); }},
    {"m8n8.x4.trans", [](S s) { load_matrices(s, true); }},
    {"m16n8k8", [](S s) { multiply_in_warp(s, 1); }},
    {"m16n8k16", [](S s) { multiply_in_warp(s, 2); }},
    {"wgmma.mma_async", multiply_in_warpgroup},
    {"wgmma.commit_group", [](S) { products().commit(); }},
    {"wgmma.wait_group", await_warpgroup},
    {"barrier.cluster", pass_cluster_barrier},
    {"mapa", map_to_member},
    {"globaltimer", read_clock},
    {"griddepcontrol", nothing},
    {"fence", nothing},
});

}  // namespace

extern "C" void execute_ptx(int* decoded, const char* text, const Operand* operands, int count) {
  if (*text == '\0') return;
  const Statement statement{text, {operands, static_cast<size_t>(count)}};
  if (*decoded == 0) {
    const auto* found = std::ranges::find_if(kInstructions, [&](const auto& instruction) {
      return statement.text.find(instruction.first) != std::string_view::npos;
    });
    if (found == kInstructions.end()) die(text);
    *decoded = static_cast<int>(found - kInstructions.begin()) + 1;
  }
  kInstructions[*decoded - 1].second(statement);
}

}  // namespace kiln::emulator
