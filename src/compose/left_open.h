#pragma once

namespace kiln {

// While one exists, it learns what this thread's import leaves to each run, though it could have
// specialised instead. Only then can another attempt turn out differently.
class LeftOpen {
 public:
  LeftOpen();
  ~LeftOpen();
  LeftOpen(const LeftOpen&) = delete;
  LeftOpen& operator=(const LeftOpen&) = delete;

  static void note_rank();
  static void note_length();  // of a sequence, or a position in one

  bool has_rank() const { return has_rank_; }
  bool has_length() const { return has_length_; }

 private:
  bool has_rank_ = false;
  bool has_length_ = false;
  LeftOpen* outer_;
};

}  // namespace kiln
