#pragma once

#include <string_view>

// The errors that say what import cannot know, and so may be no fault of the model. They are told
// by their words, since nothing else lasts when they are given a context or kept by a branch.
namespace kiln {

inline constexpr std::string_view kMustBeKnown = "must be known when the model is compiled";
inline constexpr std::string_view kMustHaveFixedLength = "must have a short, fixed length";

inline bool is_about_unknowable(std::string_view error) {
  return error.find(kMustBeKnown) != std::string_view::npos ||
         error.find(kMustHaveFixedLength) != std::string_view::npos;
}

}  // namespace kiln
