loopcurb_tests(telemetry loopcurb::telemetry nlohmann_json::nlohmann_json prometheus-cpp::core spdlog::spdlog)
