# The kinds of discovery that need I/O of their own, which lib/protocols may not do.
pkg_check_modules(cares REQUIRED IMPORTED_TARGET GLOBAL libcares)
covey_module(discovery USES covey_protocols covey_transports LINKS PkgConfig::cares
             EXCLUDE /jdbc_ping/)
# Later releases deprecate calls for which Debian 12's has no replacement.
target_compile_definitions(covey_discovery PRIVATE CARES_NO_DEPRECATED)

if(COVEY_BUILD_WORK)
  add_subdirectory(jdbc_ping)
endif()
