#pragma once

#include <array>
#include <atomic>
#include <memory>

namespace kiln {

// Frames between runs. No lock guards them, since a fork could copy it in the locked state.
template <class Frame>
class IdleFrames {
 public:
  IdleFrames() = default;
  IdleFrames(const IdleFrames&) = delete;
  IdleFrames& operator=(const IdleFrames&) = delete;
  ~IdleFrames() {
    for (std::atomic<Frame*>& place : places_) delete place.load();
  }

  std::unique_ptr<Frame> take() {
    for (std::atomic<Frame*>& place : places_) {
      if (Frame* frame = place.exchange(nullptr)) return std::unique_ptr<Frame>(frame);
    }
    return nullptr;
  }

  // Each exchange hands on the frame that it displaces; the one displaced last is dropped.
  void keep(std::unique_ptr<Frame> frame) {
    for (size_t i = 0; i < places_.size() && frame; ++i) {
      frame.reset(places_[i].exchange(frame.release()));
    }
  }

 private:
  std::array<std::atomic<Frame*>, 16> places_{};
};

}  // namespace kiln
