#pragma once
#include <cstdlib>
#include <string>
inline int64_t tune(const char* name, int64_t value) {
  const char* s = getenv((std::string("GK_") + name).c_str());
  return s ? atoll(s) : value;
}
