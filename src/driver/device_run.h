#pragma once

#include "targets/gpu/stream.h"

namespace kiln::driver {

// Where the arrays of a run lie. By default, that is the host.
struct Location {
  std::optional<gpu::DeviceId> device;
  std::optional<void*> stream;  // a caller's, on CUDA, in whose order the run is to be

  Side side() const { return device || stream ? Side::Device : Side::Host; }
};

// One run's hold on a stream of its model's device. Without a device, it stands for the host.
class DeviceRun {
 public:
  // `streams` are the target's. It throws unless they can serve arrays at `location`.
  DeviceRun(gpu::Streams* streams, const Location& location);

  gpu::Stream* stream() const { return stream_.get(); }  // or null
  Copier& copier() { return stream_ ? *stream_ : on_host_; }
  Side array_side() const { return array_side_; }
  Side model_side() const { return stream_ ? Side::Device : Side::Host; }

  // Orders the run after the last use of a tensor. For an input, it throws if that run has failed.
  void acquire(const Tensor& x);
  void acquire_inputs(const Tensors& inputs);
  // A run on the host's arrays waits here, and any other may leave the device working.
  gpu::Outcome end(const Tensors& read = {}, const Tensors& written = {});

 private:
  gpu::Streams* streams_;
  Side array_side_;
  std::unique_ptr<gpu::Stream> stream_;
  Copier on_host_;
};

std::string to_string(std::optional<gpu::DeviceId> device);  // "CUDA device 0", "the host"

}  // namespace kiln::driver
