loopcurb_tests(admin loopcurb::admin loopcurb::proxy nlohmann_json::nlohmann_json)
