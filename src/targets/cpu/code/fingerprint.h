#pragma once

#include <string>

namespace llvm {
class Function;
}

namespace kiln::cpu {

// Bytes that two functions share only if their bodies are the same. The printed text would do as
// well, but printing takes longer than all the rest of a start from the cache.
std::string fingerprint(const llvm::Function& function);

}  // namespace kiln::cpu
