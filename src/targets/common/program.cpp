#include "targets/common/program.h"

#include <unordered_set>

namespace kiln {
namespace {

class ConstantList {
 public:
  void add(const std::shared_ptr<Buffer>& buffer) {
    if (buffer && buffer->kind == Buffer::Kind::Constant && seen_.insert(buffer.get()).second) {
      buffers_.push_back(buffer.get());
    }
  }
  std::vector<Buffer*> take() { return std::move(buffers_); }

 private:
  std::vector<Buffer*> buffers_;
  std::unordered_set<const Buffer*> seen_;
};

void list_constants(const Program& program, ConstantList& of_kernels, ConstantList& of_host) {
  for (const Segment& segment : program.segments) {
    for (const Step& step : segment.steps) {
      if (const auto* kernel = std::get_if<KernelCall>(&step.call)) {
        for (const Argument& argument : kernel->launch.arguments) of_kernels.add(argument.buffer);
      } else if (const auto* call = std::get_if<HostCall>(&step.call)) {
        for (const View& input : call->inputs) of_host.add(input.buffer);
        for (const Program& region : call->regions) list_constants(region, of_kernels, of_host);
      }
    }
  }
  for (const View& result : program.results) of_host.add(result.buffer);
}

}  // namespace

Constants constants_of(const Program& program) {
  ConstantList of_kernels;
  ConstantList of_host;
  list_constants(program, of_kernels, of_host);
  return {of_kernels.take(), of_host.take()};
}

std::vector<Tensor*> contents_of(const std::vector<Buffer*>& constants) {
  std::vector<Tensor*> contents;
  contents.reserve(constants.size());
  for (Buffer* constant : constants) contents.push_back(&constant->contents);
  return contents;
}

}  // namespace kiln
