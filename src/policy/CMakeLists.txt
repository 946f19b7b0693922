loopcurb_module(policy USES core PRIVATE nlohmann_json::nlohmann_json ${RE2_LIBRARY})
