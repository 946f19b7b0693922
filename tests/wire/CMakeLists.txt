loopcurb_tests(wire loopcurb::wire nlohmann_json::nlohmann_json)
