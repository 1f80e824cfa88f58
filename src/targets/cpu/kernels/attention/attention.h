#pragma once

#include "targets/cpu/kernels/emitter.h"
#include "targets/cpu/kernels/register_tile.h"

// The kernels of an Attention. None stores the scores: each passes over the keys a tile at a time,
// keeps the highest score so far, and rescales its sums when that rises.
//
// Their operands are the inputs of the anchor, with contiguous rows. Which of them have work
// depends on the number of queries, so one token and a long prompt each get their own.
namespace kiln::cpu {

inline constexpr int64_t kWidestHead = 512;

// For many queries, which lie along the lanes. Keys and values then need no transposing, and
// the softmax needs nothing from another lane.
struct TiledAttentionConfig {
  TileShape tile;  // its rows are keys, or columns of the values
  Dim queries;     // all of them, or 0
  Dim panels;      // of queries, that share a tile of keys while it is in cache

  static constexpr std::string_view kName = "tiled attention";
  void fields(Fields& f) const {
    f.add("tile", Sizes{tile.rows, tile.vectors});
    f.add("sizes", Shape{queries, panels});
  }
  AnyEmitter emitter(Kernel& k) const;
};

// For a few queries. A thread reads one chunk of the keys once for all the heads that share them,
// and a second kernel merges the chunks. Both have one more operand, for each chunk's sums, highest
// score and total weight: f32 [batch, heads, queries or 0, chunks, width + 2].
struct SplitAttentionConfig {
  bool merges;

  static constexpr std::string_view kName = "split attention";
  void fields(Fields& f) const { f.add("merges", merges ? 1 : 0); }
  AnyEmitter emitter(Kernel& k) const;
};

// Its operands are the inputs of an UpdateCache, and the result, which may be the cache itself.
struct UpdateCacheConfig {
  static constexpr std::string_view kName = "update cache";
  static void fields(Fields& /*f*/) {}
  static AnyEmitter emitter(Kernel& k);
};

struct AttentionChoice {
  TiledAttentionConfig tiled;
  Shape partials;  // of the last operand of the split kernels
};

AttentionChoice choose_attention(const Node& anchor, const Machine& machine);

}  // namespace kiln::cpu
