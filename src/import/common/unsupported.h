#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace kiln {

// Gathers the operators that a model needs and graphkiln lacks, so that one error names them all.
class UnsupportedOperators {
 public:
  // `reason` names what is left out by design, such as "training", or is empty.
  void add(const std::string& op, std::string_view node, std::string_view reason);
  void report() const;  // throws, if there are any

 private:
  struct Users {
    std::string first;
    std::string reason;
    int64_t count = 0;
  };

  std::map<std::string, Users> users_;
};

// A few functions that each call the next twice stand for any number of nodes.
void check_inlined_size(int64_t nodes);

}  // namespace kiln
