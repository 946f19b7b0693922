loopcurb_module(wire USES core PRIVATE simdjson::simdjson OpenSSL::Crypto)
