// graphkiln-self-test LIBRARY ARGUMENTS...: the process in which the library tests a device. It
// lies beside the library, which names itself so that no other copy of it is loaded.
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char** words) {
  void* library = count > 1 ? dlopen(words[1], RTLD_NOW) : NULL;
  void (*test)(int, char**) = library != NULL ? dlsym(library, "graphkiln_self_test") : NULL;
  if (test == NULL) {
    fprintf(stderr, "%s\n", count > 1 ? dlerror() : "use `graphkiln devices --check`");
    return 1;
  }
  test(count - 2, words + 2);
  _exit(0);  // Drivers are apt to crash or hang in their destructors.
}
