#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kiln::gpu {

// A vendor's library, loaded at run time. It is never unloaded: drivers do not survive that.
class SharedLibrary {
 public:
  // Empty if the system cannot load it.
  static std::optional<SharedLibrary> open(const std::string& name);

  // Converts to a pointer to whichever function it is assigned to.
  struct Symbol {
    template <class Signature>
    operator Signature*() const {
      return reinterpret_cast<Signature*>(address);
    }

    void* address;
  };

  Symbol find(const char* symbol) const;  // null if it has none
  Symbol require(const char* symbol) const;

 private:
  SharedLibrary(std::string name, void* handle) : name_(std::move(name)), handle_(handle) {}

  std::string name_;
  void* handle_;
};

// Where those that were opened lie. Another process may not find them by their names alone.
std::vector<std::string> opened_libraries();

// The loaded file that holds `address`, and its folder.
std::string file_of(const void* address);
std::string folder_of(const void* address);

}  // namespace kiln::gpu
