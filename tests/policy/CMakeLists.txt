loopcurb_tests(policy loopcurb::policy loopcurb::store nlohmann_json::nlohmann_json)
