loopcurb_module(store USES core PUBLIC Threads::Threads
  PRIVATE Boost::url OpenSSL::SSL PkgConfig::hiredis PkgConfig::zstd spdlog::spdlog SQLite3::SQLite3)
