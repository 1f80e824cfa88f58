#include "gpu/addresses.h"

#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "base/error.h"

namespace kiln::testing {
namespace {

constexpr int64_t kSectorBytes = 32;

using Definitions = std::map<std::string, std::string, std::less<>>;

int64_t apply(std::string_view operation, int64_t a, int64_t b) {
  if (operation == "+") return a + b;
  if (operation == "-") return a - b;
  if (operation == "*") return a * b;
  if (operation == "quotient") return a / b;
  if (operation == "modulo") return a % b;
  if (operation == "min") return std::min(a, b);
  fail("an address has the unknown operation \"{}\"", operation);
}

// Reads one Term, in which each operation has its own brackets. A pointer argument counts as 0.
class Evaluator {
 public:
  Evaluator(std::string_view text, const Definitions& names) : text_(text), names_(names) {}

  int64_t term() {
    const std::string word = take_word();
    if (!text_.starts_with('(')) return value_of(word);
    text_.remove_prefix(1);
    const int64_t a = term();
    const std::string operation = word.empty() ? take_word() : word;
    const int64_t b = term();
    text_.remove_prefix(1);
    return apply(operation, a, b);
  }

 private:
  std::string take_word() {
    text_.remove_prefix(text_.find_first_not_of(", "));
    std::string word(text_.substr(0, text_.find_first_of("(), ;")));
    text_.remove_prefix(word.size());
    return word;
  }

  int64_t value_of(const std::string& word) const {
    if (word.starts_with("arg_")) return 0;
    const auto definition = names_.find(word);
    return definition == names_.end() ? std::stoll(word)
                                      : Evaluator(definition->second, names_).term();
  }

  std::string_view text_;
  const Definitions& names_;
};

}  // namespace

double Access::efficiency() const {
  const std::set<int64_t> distinct(addresses.begin(), addresses.end());
  std::set<int64_t> sectors;
  for (const int64_t address : distinct) {
    sectors.insert((address - (address < 0 ? kSectorBytes - 1 : 0)) / kSectorBytes);
  }
  return static_cast<double>(std::ssize(distinct) * bytes) /
         static_cast<double>(std::ssize(sectors) * kSectorBytes);
}

std::vector<Access> accesses_of(const gpu::KernelSource& source, int group) {
  static const std::regex definition(R"(int ([ni]_\d+) = ([^;]*);)");
  static const std::regex vector_access(R"(\*\(GLOBAL (?:const )?[a-z]+(\d+)[xv](\d+)\*\)(.*))");
  static const std::regex copy(R"(start_copy<(\d+)>\(.*?, (\(*arg_.*))");
  static const std::regex cast(R"(\(\(GLOBAL const \w+\*\)(arg_\d+)\))");
  Definitions names{{"GROUP", std::to_string(group)}};
  std::vector<Access> accesses;
  std::istringstream lines(source.text);
  for (std::string line; std::getline(lines, line);) {
    const auto add = [&](int64_t element_bytes, int64_t bytes, const std::string& address) {
      Access& access = accesses.emplace_back(Access{line, bytes});
      for (int thread = 0; thread < kWarp; ++thread) {
        names["THREAD"] = std::to_string(thread);
        access.addresses[thread] = Evaluator(address, names).term() * element_bytes;
      }
    };
    std::smatch found;
    if (std::regex_search(line, found, definition)) {
      names[found[1]] = found[2];
    } else if (std::regex_search(line, found, vector_access)) {
      const int64_t element_bytes = std::stoll(found[1]) / 8;
      add(element_bytes, element_bytes * std::stoll(found[2]),
          std::regex_replace(found.str(3), cast, "$1"));
    } else if (std::regex_search(line, found, copy)) {
      add(2, std::stoll(found[1]), found[2]);
    }
  }
  return accesses;
}

}  // namespace kiln::testing
