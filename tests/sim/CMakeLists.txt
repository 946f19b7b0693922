loopcurb_tests(sim loopcurb::sim nlohmann_json::nlohmann_json)
