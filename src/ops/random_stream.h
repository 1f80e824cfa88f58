#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace kiln {

// How far a seeded operator has drawn: the only state that a run leaves behind. Runs that overlap
// reserve different parts of it.
class RandomStream {
 public:
  // Gives the first of the next `count` positions.
  uint64_t reserve(uint64_t count) { return position_.fetch_add(count, std::memory_order_relaxed); }
  void rewind() { position_ = 0; }

 private:
  std::atomic<uint64_t> position_ = 0;
};

// A stream for each seeded node of a source model. Import finds it by the node's name, so all the
// copies that unrolling and specialisation make of that node continue one stream.
// Copies of this share the streams, and serve one import at a time.
class RandomStreams {
 public:
  std::shared_ptr<RandomStream> of(std::string_view node) const;
  // Those of a subgraph, or a call of a function, whose names are its own.
  RandomStreams inside(std::string_view node, std::string_view body) const;
  void rewind();

 private:
  using ByPath = std::map<std::string, std::shared_ptr<RandomStream>>;

  std::shared_ptr<ByPath> streams_ = std::make_shared<ByPath>();
  std::string path_;
};

}  // namespace kiln
