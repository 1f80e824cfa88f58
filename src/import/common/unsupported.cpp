#include "import/common/unsupported.h"

#include "base/error.h"

namespace kiln {

void UnsupportedOperators::add(const std::string& op, std::string_view node,
                               std::string_view reason) {
  ++users_.try_emplace(op, Users{std::string(node), std::string(reason)}).first->second.count;
}

void UnsupportedOperators::report() const {
  if (users_.empty()) return;
  const auto describe = [](const auto& entry) {
    const auto& [first, reason, count] = entry.second;
    return format("{} (node \"{}\"{}{})", entry.first, first,
                  count > 1 ? format(" and {} more", count - 1) : "",
                  reason.empty() ? "" : format("; {} is not supported", reason));
  };
  fail("unsupported operator{}: {}", users_.size() > 1 ? "s" : "", join(users_, describe));
}

void check_inlined_size(int64_t nodes) {
  constexpr int64_t kMaxNodes = 1 << 22;
  if (nodes > kMaxNodes) fail("with its functions inlined, it has over {} nodes", kMaxNodes);
}

}  // namespace kiln
