loopcurb_module(sim USES core net PRIVATE nlohmann_json::nlohmann_json)

add_executable(simulated_provider main.cpp)
target_link_libraries(simulated_provider PRIVATE loopcurb::sim CLI11::CLI11)
set_target_properties(simulated_provider PROPERTIES EXCLUDE_FROM_ALL $<NOT:$<BOOL:${LOOPCURB_TESTS}>>)
