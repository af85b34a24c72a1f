# Every kind of discovery. Those that need a database or HTTP are modules of their own, outside
# covey::group.
pkg_check_modules(cares REQUIRED IMPORTED_TARGET GLOBAL libcares)
covey_module(discovery USES covey_protocols covey_transports LINKS covey_proto_group PkgConfig::cares
             EXCLUDE "/(jdbc_ping|cloud_ping|ping_capi)/")
# Later releases deprecate calls for which Debian 12's has no replacement.
target_compile_definitions(covey_discovery PRIVATE CARES_NO_DEPRECATED)

if(COVEY_BUILD_WORK)
  add_subdirectory(jdbc_ping)
  add_subdirectory(cloud_ping)
  add_subdirectory(ping_capi)
endif()
