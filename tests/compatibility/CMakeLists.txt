loopcurb_tests(compatibility loopcurb::app loopcurb::policy loopcurb::store Boost::headers nlohmann_json::nlohmann_json)
target_include_directories(compatibility_tests PRIVATE ${PROJECT_SOURCE_DIR}/src/policy ${PROJECT_SOURCE_DIR}/src/store)
target_compile_definitions(compatibility_tests PRIVATE LOOPCURB_CMAKE_COMMAND="${CMAKE_COMMAND}")
