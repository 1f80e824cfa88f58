#pragma once

#include <gtest/gtest.h>

#include "base/error.h"

namespace kiln::gpu {

template <class Work>
testing::AssertionResult fails_with(std::string_view part, Work work) {
  try {
    work();
  } catch (const Error& error) {
    const bool has_part = std::string_view(error.what()).find(part) != std::string_view::npos;
    return testing::AssertionResult(has_part) << "the error is: " << error.what();
  }
  return testing::AssertionFailure() << "there is no error";
}

}  // namespace kiln::gpu

#define EXPECT_ERROR(statement, part) EXPECT_TRUE(kiln::gpu::fails_with(part, [&] { statement; }))
