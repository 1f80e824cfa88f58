#include "targets/gpu/transfers.h"

#include <unordered_map>
#include <utility>

namespace kiln::gpu {
namespace {

class TransferPlanner {
 public:
  void plan(Program& program) {
    for (Segment& segment : program.segments) {
      for (Step& step : std::exchange(segment.steps, {})) add(std::move(step));
      if (&segment == &program.segments.back()) {
        for (View& result : program.results) result = on_host(result, {});
      }
      end_stretch();
      segment.steps = std::exchange(steps_, {});
    }
  }

 private:
  void add(Step step) {
    if (auto* kernel = std::get_if<KernelCall>(&step.call)) {
      for (Argument& argument : kernel->launch.arguments) {
        if (argument.buffer) argument.buffer = on_device(argument.buffer, step.origin);
      }
      return stretch_.push_back(std::move(step));
    }
    auto& call = std::get<HostCall>(step.call);
    for (View& input : call.inputs) input = on_host(input, step.origin);
    for (Program& region : call.regions) add_transfers(region);
    end_stretch();
    steps_.push_back(std::move(step));
  }

  void end_stretch() {
    for (Step& step : std::exchange(stretch_, {})) steps_.push_back(std::move(step));
  }

  std::shared_ptr<Buffer> on_device(const std::shared_ptr<Buffer>& buffer, const Origin& origin) {
    if (buffer->kind == Buffer::Kind::Result) buffer->kind = Buffer::Kind::Temporary;
    if (buffer->kind != Buffer::Kind::Given) return buffer;
    std::shared_ptr<Buffer>& twin = twins_[buffer];
    if (!twin) {
      const View view =
          new_view(Buffer::Kind::Temporary, buffer->type, all_axes(buffer->type.rank()));
      twin = view.buffer;
      steps_.push_back({origin, Transfer{true, view, buffer}});
    }
    return twin;
  }

  View on_host(const View& view, const Origin& origin) {
    Buffer::Kind& kind = view.buffer->kind;
    if (kind == Buffer::Kind::Result) kind = Buffer::Kind::Temporary;
    if (kind != Buffer::Kind::Temporary) return view;
    View twin = new_view(Buffer::Kind::Given, {view.dtype(), view.shape}, all_axes(view.rank()));
    stretch_.push_back({origin, Transfer{false, view, twin.buffer}});
    return twin;
  }

  std::vector<Step> steps_;
  std::vector<Step> stretch_;  // the kernels and downloads since the host's last step
  std::unordered_map<std::shared_ptr<Buffer>, std::shared_ptr<Buffer>> twins_;
};

}  // namespace

void add_transfers(Program& program) { TransferPlanner().plan(program); }

}  // namespace kiln::gpu
