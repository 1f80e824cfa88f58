#include "targets/gpu/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace kiln::gpu {

std::optional<SharedLibrary> SharedLibrary::open(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return std::nullopt;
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

std::string folder_of(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  const std::string path = info.dli_fname != nullptr ? info.dli_fname : "";
  return path.substr(0, path.rfind('/'));
}

}  // namespace kiln::gpu
