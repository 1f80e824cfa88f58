#include "runtime/weight_store.h"

#include <algorithm>

#include "base/memory_budget.h"
#include "ir/deferred.h"
#include "runtime/arena.h"

namespace kiln {
namespace {

constexpr int64_t kPieceBytes = 512 << 10;  // which stay in a core's cache from reading to packing
// Threads then fill different huge pages. Two that touched one together would both clear it.
constexpr int64_t kJobBytes = 4 << 20;

int64_t room_for(const Tensor& weight) { return (weight.byte_count() + 63) / 64 * 64; }

// A weight that the store lacks, and the constants that stand for it.
struct Missing {
  std::string identity;
  std::vector<Tensor*> uses;
  MemoryCharge charge;
};

// A weight's part of a block.
struct Resident {
  Resident(std::shared_ptr<Arena> block, int64_t offset, const Tensor& weight, MemoryCharge charge)
      : block(std::move(block)),
        offset(offset),
        charge(std::move(charge)),
        tensor(weight.dtype(), weight.sizes(), this->block->data() + offset, nullptr) {}
  Resident(const Resident&) = delete;
  Resident& operator=(const Resident&) = delete;
  ~Resident() { block->discard(offset, tensor.byte_count()); }  // Its neighbours may live on.

  std::shared_ptr<Arena> block;
  int64_t offset;
  MemoryCharge charge;
  Tensor tensor;
};

void share(const std::shared_ptr<const Tensor>& copy, Tensor& constant) {
  constant = {constant.dtype(), constant.sizes(), copy->data(), copy};
}

// Cuts the writing of weights into jobs.
class JobList {
 public:
  void add(const Tensor& weight, std::byte* destination) {
    const int64_t width = size_of(weight.dtype());
    for (const Piece& piece : pieces_of(weight, kPieceBytes)) {
      if (batches_.empty() || batches_.back().bytes >= kJobBytes) batches_.emplace_back();
      batches_.back().writes.push_back({weight, piece, destination + piece.begin * width});
      batches_.back().bytes += (piece.end - piece.begin) * width;
    }
  }

  // A large piece needs room to work in, so those come while little is in memory.
  Jobs take() {
    std::ranges::sort(batches_, {}, [](const Batch& batch) {
      return std::pair(-(batch.bytes / kJobBytes), batch.writes[0].out);
    });
    Jobs jobs;
    for (Batch& batch : batches_) {
      jobs.emplace_back([writes = std::move(batch.writes)](int /*thread*/) {
        for (const auto& [weight, piece, out] : writes) write_piece(weight, piece, out);
      });
    }
    return jobs;
  }

 private:
  struct Write {
    Tensor weight;
    Piece piece;
    std::byte* out;
  };
  struct Batch {
    std::vector<Write> writes;
    int64_t bytes = 0;
  };

  std::vector<Batch> batches_;
};

}  // namespace

Jobs WeightStore::place(const std::vector<Tensor*>& constants) {
  std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
  std::vector<Missing> missing;
  std::unordered_map<std::string, size_t> place_of;
  for (Tensor* constant : constants) {
    if (!constant->is_deferred() && constant->byte_count() < kMinDeferredBytes) continue;
    const std::string name = identity(*constant);
    std::shared_ptr<const Tensor> copy = copies_[name].lock();
    if (!copy && is_in_memory(*constant))
      copies_[name] = copy = std::make_shared<Tensor>(read_all(*constant));
    if (copy) {
      share(copy, *constant);
      continue;
    }
    if (place_of.try_emplace(name, missing.size()).second) missing.push_back({name});
    missing[place_of[name]].uses.push_back(constant);
  }

  // Only now, since making room may drop plans whose weights this one wants.
  int64_t bytes = 0;
  for (Missing& weight : missing) {
    weight.charge = MemoryCharge(room_for(*weight.uses[0]));
    bytes += weight.charge.bytes();
  }
  const auto block = std::make_shared<Arena>();
  block->reserve(bytes);

  JobList jobs;
  int64_t offset = 0;
  for (auto& [name, uses, charge] : missing) {
    const auto resident = std::make_shared<Resident>(block, offset, *uses[0], std::move(charge));
    jobs.add(*uses[0], resident->tensor.mutable_data());
    offset += room_for(resident->tensor);
    const std::shared_ptr<const Tensor> copy(resident, &resident->tensor);
    copies_[name] = copy;
    for (Tensor* constant : uses) share(copy, *constant);
  }
  return jobs.take();
}

bool WeightStore::holds(const std::string& identity) const {
  const auto found = copies_.find(identity);
  return found != copies_.end() && !found->second.expired();
}

}  // namespace kiln
