#include "targets/cpu/kernels/emitter.h"

namespace kiln::cpu {
namespace {

void set_costs(Launch& launch, const Work& work, const Dim& items_in_region) {
  launch.items = element_count(work.grid) * items_in_region;
  launch.instructions = work.instructions;
  launch.flops = work.flops;
}

// The first word of a thread's scratch tells which block that holds.
void stage_once(Kernel& k, BlockEmitter& emitter, Val block) {
  k.when(~(k.load(DType::I64, k.scratch()) == block + 1), [&] {
    emitter.stage();
    k.store(k.scratch(), block + 1);
  });
}

void drive_regions(Kernel& k, Emitter& emitter) {
  const Work work = emitter.work();
  set_costs(k.launch(), work, 1);
  const auto emit = [&](Val item) { emitter.emit(k.coordinates(item, work.grid)); };
  k.launch().items == 1 ? emit(0) : k.loop(k.begin(), k.end(), 1, emit);
}

// The panels of a block follow each other, so its rows stay in cache while the weights stream past.
void drive_regions(Kernel& k, BlockEmitter& emitter) {
  const Work work = emitter.work();
  set_costs(k.launch(), work, emitter.panels());
  const Val panels = k.size(emitter.panels());
  k.loop(quotient(k.begin(), panels), quotient(k.end() + panels - 1, panels), 1, [&](Val block) {
    const Val from = no_less_than(k.begin() - block * panels, 0);
    const Val to = no_more_than(k.end() - block * panels, panels);
    emitter.begin(k.coordinates(block, work.grid));
    stage_once(k, emitter, block);
    k.loop(from, to, 1, [&](Val panel) { emitter.emit(panel); });
  });
}

}  // namespace

void drive(Kernel& k, const AnyEmitter& emitter) {
  std::visit([&](const auto& held) { drive_regions(k, *held); }, emitter);
}

}  // namespace kiln::cpu
