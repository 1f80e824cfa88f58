# For the presets asan and tsan, which need clang.
if(GRAPHKILN_SANITIZE STREQUAL "address")
  # The check of `function` reads the bytes in front of a callee, which generated code lacks.
  set(checks -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=function,vptr
             -fno-sanitize-recover=all)
  # The counters guide the fuzz targets, so that one build serves those and the tests.
  add_compile_options(${checks} -fsanitize-coverage=inline-8bit-counters,pc-table
                      -D_GLIBCXX_ASSERTIONS -gline-tables-only -fno-omit-frame-pointer)
  add_link_options(${checks})
elseif(GRAPHKILN_SANITIZE STREQUAL "thread")
  add_compile_options(-fsanitize=thread -gline-tables-only)
  add_link_options(-fsanitize=thread)
endif()
