find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)

find_package(PkgConfig REQUIRED)
pkg_check_modules(brotli REQUIRED IMPORTED_TARGET libbrotlidec)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

find_library(RE2_LIBRARY re2 REQUIRED)

# Debian's libspdlog exports template instances of an older fmt, which escape invalid UTF-8 incorrectly. The dynamic
# linker takes a symbol from the first library that defines it, so libfmt must precede libspdlog.
get_target_property(fmt_library fmt::fmt LOCATION)
add_link_options(LINKER:--push-state,--no-as-needed,${fmt_library},--pop-state)
