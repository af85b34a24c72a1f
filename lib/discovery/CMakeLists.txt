# Every kind of discovery. JDBC_PING is a module of its own, so that covey::group needs no database.
pkg_check_modules(cares REQUIRED IMPORTED_TARGET GLOBAL libcares)
covey_module(discovery USES covey_protocols covey_transports LINKS covey_proto_group PkgConfig::cares
             EXCLUDE /jdbc_ping/)
# Later releases deprecate calls for which Debian 12's has no replacement.
target_compile_definitions(covey_discovery PRIVATE CARES_NO_DEPRECATED)

if(COVEY_BUILD_WORK)
  add_subdirectory(jdbc_ping)
endif()
