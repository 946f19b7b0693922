pkg_check_modules(brotli_encoder REQUIRED IMPORTED_TARGET libbrotlienc)
loopcurb_tests(net loopcurb::net spdlog::spdlog OpenSSL::SSL ZLIB::ZLIB PkgConfig::brotli_encoder PkgConfig::zstd)
