set(minimum_version_GNU 16)
set(minimum_version_Clang 22)
if(NOT DEFINED minimum_version_${CMAKE_CXX_COMPILER_ID}
   OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS minimum_version_${CMAKE_CXX_COMPILER_ID})
  message(FATAL_ERROR "loopcurb requires GCC ${minimum_version_GNU} or later (Clang ${minimum_version_Clang} or later for lint "
                      "and fuzzers), but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. "
                      "See docs/development.md, and configure again with --fresh.")
endif()

set(CMAKE_CXX_STANDARD 26)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# In C++26, GCC zeroes every uninitialised local variable by default, including a 16 KB buffer on each socket write.
# With AddressSanitizer it then reports fmt's empty temporaries as uninitialised.
set(no_auto_init -ftrivial-auto-var-init=uninitialized)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -fstack-protector-strong -fno-plt ${no_auto_init}")
# For sanitizers, fuzzers and lint: unoptimised, with line tables and libstdc++'s assertions.
set(CMAKE_CXX_FLAGS_CHECKED "-O0 -g1 -D_GLIBCXX_ASSERTIONS ${no_auto_init}")
add_link_options(LINKER:--as-needed,-z,relro,-z,now)

find_program(CCACHE ccache)
if(CCACHE)
  # ccache notices a change to a file that #embed reads only in depend mode, which uses the compiler's dependency list.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1 ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# Clang 22 reports #embed as an extension in C++26.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-c23-extensions>)
# After inlining Asio's coroutine frame allocator, GCC reports its matching operator new and delete as mismatched.
add_compile_options($<$<AND:$<CXX_COMPILER_ID:GNU>,$<CONFIG:Release,RelWithDebInfo>>:-Wno-mismatched-new-delete>)
if(LOOPCURB_WERROR)
  add_compile_options(-Werror)
endif()

if(LOOPCURB_SANITIZE)
  add_compile_options(-fsanitize=${LOOPCURB_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LOOPCURB_SANITIZE})
endif()
if(LOOPCURB_SANITIZE STREQUAL thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-tsan) # TSan does not model the atomic fences in Asio's headers
endif()
if(LOOPCURB_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
