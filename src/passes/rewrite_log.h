#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace kiln {

// While one exists, it lists the rewrites that this thread's passes make, and permits only the
// first `limit`, so that a fault can be bisected.
class RewriteLog {
 public:
  struct Entry {
    std::string what;
    Origin origin;
  };

  explicit RewriteLog(size_t limit = SIZE_MAX);
  ~RewriteLog();
  RewriteLog(const RewriteLog&) = delete;
  RewriteLog& operator=(const RewriteLog&) = delete;

  const std::vector<Entry>& entries() const { return entries_; }

  // A pass asks the first before it replaces a node's result, and then tells the second.
  static bool permits_more();
  static void add(const Node& replaced, Value replacement);

 private:
  size_t limit_;
  std::vector<Entry> entries_;
  RewriteLog* outer_;
};

}  // namespace kiln
