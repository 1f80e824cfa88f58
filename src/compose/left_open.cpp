#include "compose/left_open.h"

#include <utility>

namespace kiln {
namespace {

thread_local LeftOpen* current = nullptr;

}  // namespace

LeftOpen::LeftOpen() : outer_(std::exchange(current, this)) {}

LeftOpen::~LeftOpen() { current = outer_; }

void LeftOpen::note_rank() {
  if (current != nullptr) current->has_rank_ = true;
}

void LeftOpen::note_length() {
  if (current != nullptr) current->has_length_ = true;
}

}  // namespace kiln
