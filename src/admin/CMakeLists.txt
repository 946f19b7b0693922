loopcurb_module(admin USES core policy store net telemetry
                PRIVATE Boost::url nlohmann_json::nlohmann_json OpenSSL::Crypto spdlog::spdlog)
target_compile_definitions(loopcurb_admin PRIVATE LOOPCURB_VERSION="${PROJECT_VERSION}")
