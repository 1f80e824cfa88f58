#include "base/download.h"

#include <algorithm>

#include "base/error.h"

namespace kiln {
namespace {

int lower_case(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

bool is_web_page(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()));
  const auto opens_with = [&](std::string_view tag) {
    return std::ranges::equal(bytes.substr(0, tag.size()), tag, {}, lower_case);
  };
  return opens_with("<!doctype ") || opens_with("<html>") || opens_with("<html ") ||
         opens_with("<?xml ");
}

}  // namespace

void reject_failed_download(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer; fetch the file itself with `git lfs pull`");
  }
  if (is_web_page(bytes)) {
    fail("this is an HTML or XML page; download the file itself, not the page that shows it");
  }
}

}  // namespace kiln
