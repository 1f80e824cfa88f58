// The cost model of an H100's tiles, for bench/tiles.py. For a line of input that names a layer
// it prints a line of all tiles, each with its cost; for a layer, a tab and a tile, its amounts.

#include <re2/re2.h>

#include <iostream>

#include "base/error.h"
#include "gpu/machines.h"
#include "targets/gpu/kernels/tile_cost.h"

namespace kiln::gpu {
namespace {

Problem parse(const std::string& layer) {
  static const RE2 pattern(
      R"((\d+)x(\d+)x(\d+)x(\d+) by (\d+) and (\d+), (\d+) taps, (\d+) operations on (\d+) bytes, in (\w+))");
  Problem p{.dtype = DType::F32, .is_depth_fixed = true};
  std::string operands;
  if (!RE2::PartialMatch(layer, pattern, &p.batches, &p.rows, &p.columns, &p.depth, &p.left_width,
                         &p.right_width, &p.taps, &p.operations, &p.bytes_per_sum, &operands)) {
    fail("\"{}\" names no layer", layer);
  }
  p.on_tensor_cores = operands == "f16";
  return p;
}

std::string answer(const std::string& line) {
  const Machine machine = testing::nvidia_machine(90);
  const Problem p = parse(line);
  if (line.find(format("on {} cores of {} ", machine.multiprocessors, machine.local_bytes)) ==
      std::string::npos)
    fail("\"{}\" is not a layer on an H100", line);
  const std::vector<Tile> tiles = candidates(machine, p);
  const size_t tab = line.find('\t');
  if (tab == std::string::npos) {
    const auto spell = [&](const Tile& tile) {
      return format("{}={}", to_string(tile), nanoseconds(machine, p, tile));
    };
    return join(tiles, spell, "\t");
  }
  const auto tile = std::ranges::find(tiles, line.substr(tab + 1),
                                      [](const Tile& each) { return to_string(each); });
  if (tile == tiles.end()) return "";
  return join(
      costs(machine, p, *tile), [](const Cost& cost) { return format("{}", cost.amount); }, "\t");
}

}  // namespace
}  // namespace kiln::gpu

int main() try {
  for (std::string line; std::getline(std::cin, line);)
    std::cout << kiln::gpu::answer(line) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
