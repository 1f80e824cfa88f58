#include "targets/cpu/cpu.h"

#include <array>
#include <atomic>

#include "runtime/float_mode.h"
#include "targets/cpu/frame.h"
#include "targets/cpu/lower.h"

namespace kiln::cpu {
namespace {

// Frames between runs. No lock guards them, since a fork could copy it in the locked state.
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

class CpuPlan final : public Plan {
 public:
  CpuPlan(Graph& graph, const Options& options) : threads_(options.threads), jit_(options.machine) {
    Context context{options.machine, options.threads, options.tuning};
    program_ = lower(graph, context, jit_);
    jit_.link(jit_.compile(threads_));
    schedule_ = make_schedule(program_, jit_, blank_profile_);
  }

  Tensors run(const Tensors& inputs, Bindings& bindings, Profile* profile) const override {
    if (profile != nullptr && profile->empty()) *profile = blank_profile_;
    const FlushDenormals flush;
    Team team(threads_);
    RunState state{bindings, team, profile};
    std::unique_ptr<Frame> frame = idle_frames_.take();
    if (!frame) frame = std::make_unique<Frame>(schedule_, threads_);
    Tensors results = frame->run(inputs, state);
    idle_frames_.keep(std::move(frame));
    return results;
  }

 private:
  int threads_;
  Jit jit_;
  Program program_;
  Profile blank_profile_;
  Schedule schedule_;
  mutable IdleFrames idle_frames_;
};

}  // namespace

std::unique_ptr<Plan> compile(std::unique_ptr<Graph> graph, const Options& options) {
  return std::make_unique<CpuPlan>(*graph, options);
}

}  // namespace kiln::cpu
