# What `cmake --install` and CPack deliver.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/covey)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# covey_install_library(NAME PKG_CONFIG_NAME SUMMARY [REQUIRED_PKG_CONFIG_NAME])
function(covey_install_library name pc_name summary)
  get_target_property(library covey::${name} ALIASED_TARGET)
  install(TARGETS ${library} EXPORT covey INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  # Relative to the file itself, so that an installed tree can be moved.
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
             OUTPUT_VARIABLE headers)
  set(requires ${ARGN})
  configure_file(tools/cmake/covey.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${pkgconfig_folder})
endfunction()

covey_install_library(group covey "Group membership and reliable messaging")
if(TARGET covey_work)
  covey_install_library(work covey-work "A cluster's scheduler, throttling and agents" covey)
  covey_install_library(http covey-http "A node's HTTP API and dashboard" covey-work)
endif()
install(DIRECTORY lib/include/covey TYPE INCLUDE)
if(TARGET covey_tool)
  install(TARGETS covey_tool)
endif()
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(FILES README.md TYPE DOC OPTIONAL)

# The headers use standard types only, so the package has no dependencies to find.
install(EXPORT covey NAMESPACE covey:: FILE covey-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(covey-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES tools/cmake/covey-config.cmake ${PROJECT_BINARY_DIR}/covey-config-version.cmake
        DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Covey project" CACHE STRING "The package's maintainer")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION net)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "tzdata, ca-certificates")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS odbcinst)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  if(TARGET covey_tool)
    # Only the package has these: they name /usr and /etc, whatever the prefix.
    set(service COMPONENT service EXCLUDE_FROM_ALL)
    install(FILES tools/service/covey.service DESTINATION lib/systemd/system ${service})
    install(FILES tools/service/covey.sysusers DESTINATION lib/sysusers.d RENAME covey.conf ${service})
    install(FILES tools/service/node.properties DESTINATION /etc/covey ${service})
    set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} covey ALL /
                                     ${PROJECT_BINARY_DIR} covey service /)
    set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/conffiles)
  endif()
  include(CPack)
endif()
