#include "targets/gpu/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <mutex>
#include <set>

#include "base/error.h"

namespace kiln::gpu {
namespace {

std::mutex paths_mutex;
auto& paths = *new std::set<std::string>;  // never destroyed, as the libraries are not

}  // namespace

std::optional<SharedLibrary> SharedLibrary::open(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return std::nullopt;
  if (const link_map* file = nullptr; dlinfo(handle, RTLD_DI_LINKMAP, &file) == 0) {
    const std::scoped_lock lock(paths_mutex);
    paths.insert(file->l_name);
  }
  return SharedLibrary(name, handle);
}

SharedLibrary::Symbol SharedLibrary::find(const char* symbol) const {
  return {dlsym(handle_, symbol)};
}

SharedLibrary::Symbol SharedLibrary::require(const char* symbol) const {
  const Symbol found = find(symbol);
  if (found.address == nullptr) fail("{} has no {}; install a newer version", name_, symbol);
  return found;
}

std::vector<std::string> opened_libraries() {
  const std::scoped_lock lock(paths_mutex);
  return {paths.begin(), paths.end()};
}

std::string file_of(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  return info.dli_fname != nullptr ? info.dli_fname : "";
}

std::string folder_of(const void* address) {
  const std::string path = file_of(address);
  return path.substr(0, path.rfind('/'));
}

}  // namespace kiln::gpu
