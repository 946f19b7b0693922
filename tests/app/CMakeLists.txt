loopcurb_tests(app loopcurb::app nlohmann_json::nlohmann_json yaml-cpp)
