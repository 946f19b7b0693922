# NAME_fuzz.cpp becomes the libFuzzer program NAME_fuzz, which starts from the inputs in seeds/NAME. Without
# LOOPCURB_FUZZ they are only compiled, not linked, so that the normal build and the linter cover them.
set(config_fuzz_uses loopcurb::config)
set(wire_fuzz_uses loopcurb::wire)
set(route_fuzz_uses loopcurb::wire Boost::url)

add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cpp)
foreach(source ${sources})
  get_filename_component(fuzzer ${source} NAME_WE)
  if(LOOPCURB_FUZZ)
    add_executable(${fuzzer} ${source})
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${fuzzer} OBJECT ${source})
  endif()
  target_link_libraries(${fuzzer} PRIVATE ${${fuzzer}_uses})
  target_include_directories(${fuzzer} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  add_dependencies(fuzzers ${fuzzer})
endforeach()

# Compiles the one proxy source that this fuzzer needs, instead of the whole module.
if(LOOPCURB_FUZZ)
  target_sources(route_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src/proxy/request_target.cpp)
endif()
