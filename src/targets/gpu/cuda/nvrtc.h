#pragma once

#include <memory>
#include <string>

namespace kiln::gpu::cuda {

struct Compiled {
  std::string code;  // a cubin, or PTX for a device that is newer than NVRTC
  std::string log;   // with what `ptxas -v` says of registers and spills
};

// NVIDIA's run-time compiler, set up for one architecture. It needs no GPU and no driver, and any
// number of threads may use it at once.
class Nvrtc {
 public:
  // Loads the newest that knows `architecture` (75, 90) and whose code a driver for CUDA
  // `driver_major` runs. Throws if there is none.
  explicit Nvrtc(int architecture, int driver_major = 13);
  ~Nvrtc();

  // Its version and flags: all that shapes the code, apart from the source.
  const std::string& description() const;
  // Throws with the log if the source does not compile.
  Compiled compile(const std::string& source) const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace kiln::gpu::cuda
