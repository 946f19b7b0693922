find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(suite_dir ${suite} DIRECTORY)
  add_subdirectory(${suite_dir})
endforeach()
