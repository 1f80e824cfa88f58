// Linked into every test program, which so leaves the user's cache folder alone.

#include <cstdlib>
#include <filesystem>
#include <string>

namespace {

struct OwnCacheFolder {
  std::string path = std::filesystem::temp_directory_path() / "graphkiln-test-XXXXXX";

  OwnCacheFolder() {
    if (mkdtemp(path.data()) == nullptr) std::abort();
    setenv("GRAPHKILN_CACHE_DIR", path.c_str(), 1);
    unsetenv("GRAPHKILN_CACHE_MIB");
    setenv("POCL_CACHE_DIR", (path + "/pocl").c_str(), 0);
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);  // or PoCL compiles each kernel twice
  }
  ~OwnCacheFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
} const folder;

}  // namespace
