cmake_minimum_required(VERSION 4.4)
project(loopcurb VERSION 0.1.0 LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(LOOPCURB_TESTS "Build the tests" OFF)
option(LOOPCURB_BENCH "Build the benchmark" OFF)
option(LOOPCURB_FUZZ "Build the fuzzers, with Clang and LOOPCURB_TESTS" OFF)
option(LOOPCURB_WERROR "Treat warnings as errors" OFF)
set(LOOPCURB_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Runtime.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Modules.cmake)

foreach(module core wire policy store net telemetry proxy admin sim app)
  add_subdirectory(src/${module})
endforeach()
include(cmake/Profile.cmake)

if(LOOPCURB_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(LOOPCURB_BENCH)
  add_subdirectory(bench)
endif()

include(cmake/Packaging.cmake)
