loopcurb_module(core PUBLIC fmt::fmt PRIVATE PkgConfig::xxhash OpenSSL::Crypto OpenSSL::SSL)
