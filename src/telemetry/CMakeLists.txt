loopcurb_module(telemetry
  USES core
  PRIVATE Boost::url nlohmann_json::nlohmann_json prometheus-cpp::core spdlog::spdlog Threads::Threads)
target_compile_definitions(loopcurb_telemetry PRIVATE LOOPCURB_VERSION="${PROJECT_VERSION}")
