file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(loopcurb_bench ${sources})
target_include_directories(loopcurb_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(loopcurb_bench PRIVATE loopcurb::net loopcurb::sim loopcurb::store CLI11::CLI11 fmt::fmt
                                             nlohmann_json::nlohmann_json)
