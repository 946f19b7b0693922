# loopcurb_module(NAME [USES modules...] [PUBLIC libraries...] [PRIVATE libraries...] [EXCEPT paths...])
# Builds src/NAME as loopcurb::NAME. Its include path holds only its own headers and those of the modules that it
# uses, so an #include that violates the layering does not compile.
function(loopcurb_module name)
  cmake_parse_arguments(arg "" "" "USES;PUBLIC;PRIVATE;EXCEPT" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*.cpp)
  foreach(path main.cpp ${arg_EXCEPT})
    list(FILTER sources EXCLUDE REGEX "/src/${name}/${path}$")
  endforeach()
  add_library(loopcurb_${name} STATIC ${sources})
  add_library(loopcurb::${name} ALIAS loopcurb_${name})

  set(view ${PROJECT_BINARY_DIR}/views/${name}/include)
  file(MAKE_DIRECTORY ${view}/loopcurb)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/loopcurb/${name} ${view}/loopcurb/${name} SYMBOLIC)
  target_include_directories(loopcurb_${name} PUBLIC ${view} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})

  list(TRANSFORM arg_USES PREPEND loopcurb_)
  target_link_libraries(loopcurb_${name} PUBLIC ${arg_USES} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# loopcurb_tests(NAME libraries...) builds the sources under the current directory as NAME_tests, which may include the
# private headers in src/NAME.
function(loopcurb_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*.cpp)
  add_executable(${name}_tests ${sources})
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/src/${name} ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_tests PRIVATE LOOPCURB_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Optimising test code costs more compile time than it saves in run time.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_link_libraries(${name}_tests PRIVATE ${ARGN} GTest::gmock_main)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 180 ENVIRONMENT LOOPCURB_BIN=$<TARGET_FILE:loopcurb>)
endfunction()
