#pragma once

#include "compose/selection.h"

// Non-maximum suppression of one list of boxes.
namespace kiln {

struct Candidates {
  Value boxes;   // [n, 4]
  Value scores;  // [n]
  Dim most;
  Value overlap_limit;  // for the intersection over union with a box that is kept
  Value score_bar;      // which a score must exceed

  // It checks the shapes, and makes the floats f32.
  Candidates(Builder& b, Value boxes, Value scores, Dim most, Value overlap_limit, Value score_bar);
};

// The scores and positions of the boxes that stay, best first.
Chosen suppress(Builder& b, const Candidates& c);

// What becomes of a box beyond the overlap limit while scores fade.
enum class Overlapping : uint8_t { Faded, Dropped };

// Soft NMS: each box that is kept fades the scores of those that it overlaps. With a sigma of 0,
// it is the hard kind.
Chosen suppress_softly(Builder& b, const Candidates& c, Value sigma, Overlapping overlapping);

}  // namespace kiln
