// Linked into every test program. Only a sanitizer calls these.

#include <unistd.h>

namespace {

const pid_t first_process = getpid();

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

// PoCL never frees its compiler.
const char* __lsan_default_suppressions() { return "leak:libpocl"; }

// A forked child has lost its parent's threads, and so cannot free what they held.
int __lsan_is_turned_off() { return getpid() != first_process ? 1 : 0; }

const char* __tsan_default_options() { return "die_after_fork=0"; }

const char* __ubsan_default_options() { return "print_stacktrace=1"; }
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
