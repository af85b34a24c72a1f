if(COVEY_BUILD_WORK)
  # As a user builds it: against the public headers alone. The system tests load it too.
  add_library(maintenance_plugin MODULE ${PROJECT_SOURCE_DIR}/examples/plugins/maintenance.cpp)
  target_include_directories(maintenance_plugin PRIVATE ${PROJECT_SOURCE_DIR}/lib/include)
  set_target_properties(maintenance_plugin PROPERTIES PREFIX "" OUTPUT_NAME maintenance
                                                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
  covey_warnings(maintenance_plugin)

  covey_test(throttling USES covey_throttling covey_test_databases LABELS threads)
  add_dependencies(test_throttling maintenance_plugin)
  target_compile_definitions(test_throttling PRIVATE EXAMPLE_PLUGIN="$<TARGET_FILE:maintenance_plugin>"
                                                     PLAIN_LIBRARY="${COVEY_CCTZ}")
endif()
