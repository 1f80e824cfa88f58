#pragma once

#include <optional>
#include <string>
#include <string_view>

// The user's cache folder. All that it holds is disposable, and many processes may use it at once.
namespace kiln {

// Empty if the environment names none.
std::string cache_folder();

// Makes a folder, and those above it that are missing, for the user alone. Failure shows later.
void make_private_folder(const std::string& path);

// The entries of the kernel cache. One that is damaged, or that another user could have written,
// is absent. Writing may drop those that were used longest ago, and fails in silence.
std::optional<std::string> read_cache_entry(std::string_view digest);
void write_cache_entry(std::string_view digest, std::string_view code);

}  // namespace kiln
