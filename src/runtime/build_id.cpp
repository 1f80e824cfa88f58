#include "runtime/build_id.h"

#include <dlfcn.h>
#include <link.h>

#include <random>
#include <span>

#include "base/format.h"

namespace kiln {
namespace {

std::string_view id_among(std::string_view notes) {
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto& note = *reinterpret_cast<const Elf64_Nhdr*>(notes.data());
    const size_t start = sizeof note + padded(note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID) return notes.substr(start, note.n_descsz);
    notes.remove_prefix(std::min(start + padded(note.n_descsz), notes.size()));
  }
  return {};
}

std::string read_build_id() {
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(&read_build_id), &self);
  const auto* image = static_cast<const char*>(self.dli_fbase);
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
  const std::span segments(reinterpret_cast<const Elf64_Phdr*>(image + header.e_phoff),
                           header.e_phnum);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE || header.e_type != ET_DYN) continue;
    const std::string_view id = id_among({image + segment.p_vaddr, segment.p_memsz});
    if (!id.empty()) return std::string(id);
  }
  std::random_device random;
  return format("{} {} {} {}", random(), random(), random(), random());
}

}  // namespace

const std::string& build_id() {
  static const std::string id = read_build_id();
  return id;
}

}  // namespace kiln
