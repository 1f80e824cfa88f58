#include "runtime/kernel_cache.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "runtime/cache_folder.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

class Kernels : public testing::Test {
 protected:
  void SetUp() override { setenv("GRAPHKILN_CACHE_DIR", folder.c_str(), 1); }
  void TearDown() override {
    fs::remove_all(folder);
    setenv("GRAPHKILN_CACHE_DIR", outer.c_str(), 1);
    unsetenv("GRAPHKILN_CACHE_MIB");
  }

  std::vector<fs::path> files() const {
    return {fs::directory_iterator(folder / "graphkiln-kernels"), {}};
  }

  static std::optional<std::string> on_disk(std::string_view key) {
    return KernelCache().find(key);
  }

  const std::string outer = cache_folder();
  const fs::path folder = fs::path(outer) / "inner";
};

TEST_F(Kernels, AreFoundByKeyAndKeptPrivate) {
  const std::string code("a\0b", 3);
  KernelCache().keep("key", "old");
  KernelCache().keep("key", code);
  EXPECT_EQ(on_disk("key"), code);
  EXPECT_EQ(on_disk("other"), std::nullopt);
  ASSERT_EQ(files().size(), 1);
  EXPECT_EQ(fs::status(files()[0]).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
}

TEST_F(Kernels, ThatOthersCouldWriteAreIgnored) {
  KernelCache().keep("key", "code");
  fs::permissions(files()[0], fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(on_disk("key"), std::nullopt);
}

TEST_F(Kernels, UnderAnotherNameAreIgnored) {
  KernelCache().keep("a", "first");
  KernelCache().keep("b", "second");
  const std::vector<fs::path> both = files();
  fs::copy_file(both[0], both[1], fs::copy_options::overwrite_existing);
  EXPECT_NE(on_disk("a").has_value(), on_disk("b").has_value());
}

TEST_F(Kernels, CanBeSavedWhereNoFolderCanBeMade) {
  std::ofstream(folder) << "a file in its place";
  KernelCache cache;
  cache.keep("key", "code");
  EXPECT_EQ(on_disk("key"), std::nullopt);
  EXPECT_EQ(KernelCache(cache.entries()).find("key"), "code");
}

TEST_F(Kernels, CanBeSwitchedOff) {
  KernelCache().keep("before", "code");
  setenv("GRAPHKILN_CACHE_MIB", "0", 1);
  KernelCache().keep("after", "code");
  EXPECT_EQ(on_disk("before"), std::nullopt);
  EXPECT_EQ(files().size(), 1);
}

TEST_F(Kernels, ThatWereUsedLongestAgoMakeRoom) {
  setenv("GRAPHKILN_CACHE_MIB", "1", 1);
  const std::string code(50'000, 'x');
  KernelCache().keep("favourite", code);
  for (int i = 0; i < 60; ++i) {
    uintmax_t bytes = 0;
    for (const fs::path& file : files()) {
      bytes += fs::file_size(file);
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::minutes(1));
    }
    ASSERT_LE(bytes, 1 << 20);
    ASSERT_TRUE(on_disk("favourite"));
    KernelCache().keep(std::to_string(i), code);
  }
  EXPECT_FALSE(on_disk("0"));
  EXPECT_TRUE(on_disk("50"));
}

TEST_F(Kernels, FollowTheXdgSpecification) {
  const auto folder_with = [](const char* xdg) {
    unsetenv("GRAPHKILN_CACHE_DIR");
    setenv("HOME", "/home/ada", 1);
    setenv("XDG_CACHE_HOME", xdg, 1);
    return cache_folder();
  };
  EXPECT_EQ(folder_with("/fast"), "/fast/graphkiln");
  EXPECT_EQ(folder_with(""), "/home/ada/.cache/graphkiln");
  EXPECT_EQ(folder_with("relative"), "/home/ada/.cache/graphkiln");
}

}  // namespace
}  // namespace kiln
