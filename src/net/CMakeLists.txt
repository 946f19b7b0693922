loopcurb_module(net
  USES core
  PUBLIC Boost::headers Threads::Threads
  PRIVATE Boost::url OpenSSL::SSL spdlog::spdlog fmt::fmt ZLIB::ZLIB PkgConfig::brotli PkgConfig::zstd)
