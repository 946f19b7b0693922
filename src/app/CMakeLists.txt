# The config loader has a target of its own, so that its fuzzer need not build the whole program.
file(GLOB config_sources CONFIGURE_DEPENDS config/*.cpp)
add_library(loopcurb_config STATIC ${config_sources})
add_library(loopcurb::config ALIAS loopcurb_config)
target_include_directories(loopcurb_config PUBLIC ${PROJECT_BINARY_DIR}/views/app/include PRIVATE .)
target_link_libraries(loopcurb_config PUBLIC loopcurb::policy
                      PRIVATE loopcurb::net Boost::url nlohmann_json::nlohmann_json yaml-cpp)

loopcurb_module(app USES config core policy store net telemetry proxy admin sim EXCEPT config/.*
                PRIVATE Boost::url CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog)

add_executable(loopcurb main.cpp)
target_compile_definitions(loopcurb PRIVATE LOOPCURB_VERSION="${PROJECT_VERSION}")
target_include_directories(loopcurb PRIVATE .)
target_link_libraries(loopcurb PRIVATE loopcurb::app CLI11::CLI11)
