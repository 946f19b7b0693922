# The per-call code path is long and has no hot spot, so it gains most from profile-guided code layout. `./run build`
# builds with LOOPCURB_PROFILE=record, runs the demo, and rebuilds with LOOPCURB_PROFILE=use.
set(LOOPCURB_PROFILE "" CACHE STRING "record or use, with GCC")
if(NOT LOOPCURB_PROFILE OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  return()
endif()

set(profile_dir ${PROJECT_BINARY_DIR}/profile)
foreach(module core wire policy store net telemetry proxy)
  if(LOOPCURB_PROFILE STREQUAL record)
    target_compile_options(loopcurb_${module} PRIVATE -fprofile-generate=${profile_dir} -fprofile-update=prefer-atomic)
    target_link_options(loopcurb_${module} INTERFACE -fprofile-generate)
  else()
    # The demo is short, so every block that it executes counts as hot. A function that has no matching profile data is
    # optimised as usual.
    target_compile_options(loopcurb_${module} PRIVATE -fprofile-use=${profile_dir} -fprofile-partial-training
                           --param=hot-bb-count-fraction=100000000 -fno-unroll-loops -fno-peel-loops -fno-tracer
                           -Wno-missing-profile -Wno-coverage-mismatch)
  endif()
endforeach()
