#pragma once

// What an emulated kernel and the emulator know of each other.
extern "C" {

struct Index {
  unsigned x;
};

struct Operand {
  void* address;
  int bytes;
};

// These describe the thread that is running.
extern Index blockDim, blockIdx, threadIdx;
extern char* shared_memory;

// `decoded` starts as 0, and belongs to this one statement.
void execute_ptx(int* decoded, const char* text, const Operand* operands, int count);
void synchronize_block();
unsigned long shuffle_xor(unsigned long word, int distance);
}

// As on Hopper, the first KiB of a block's shared memory is the system's.
inline constexpr unsigned kFirstSharedAddress = 1024;
