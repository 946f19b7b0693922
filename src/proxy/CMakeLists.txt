loopcurb_module(proxy USES core wire policy store net telemetry PRIVATE Boost::url nlohmann_json::nlohmann_json spdlog::spdlog)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # In a unity build, GCC treats each source as a header and warns about internal-linkage types in coroutine frames.
  target_compile_options(loopcurb_proxy PRIVATE -Wno-subobject-linkage)
endif()
