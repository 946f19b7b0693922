# Links the C++ runtime so that every program, tests included, runs on a Debian 12 without the compiler installed.

# libstdc++ calls this hook to locate tzdata.zi. A relocatable compiler's default is relative to its own prefix or to the
# program, and then falls back to a built-in database that tzdata updates do not reach.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/zoneinfo.cpp CONTENT [[
namespace __gnu_cxx {
const char* zoneinfo_dir_override() { return "/usr/share/zoneinfo"; }
}
]])
add_library(loopcurb_zoneinfo OBJECT ${PROJECT_BINARY_DIR}/zoneinfo.cpp)
link_libraries($<TARGET_OBJECTS:loopcurb_zoneinfo>)

# Sanitizers intercept operator new and the C++ ABI functions, which requires the shared libstdc++.
if(LOOPCURB_SANITIZE)
  return()
endif()

# Debian's C++ libraries (yaml-cpp, spdlog, RE2 and others) load Debian's older libstdc++.so. Two active runtimes would
# each have their own locale facet ids, standard streams and exception state. So the program contains and exports all
# of the compiler's libstdc++, and the dynamic linker binds every library to that copy. libgcc_s stays shared, so that
# the process has one unwinder. tests/packaging/verify checks both.
add_link_options(-static-libstdc++ LINKER:--export-dynamic,--hash-style=gnu
                 LINKER:--push-state,--whole-archive,-l:libstdc++.a,--pop-state)
# The project's own symbols are not exported, since the dynamic symbol table is resident in memory.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
