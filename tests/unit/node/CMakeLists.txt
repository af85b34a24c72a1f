covey_test(node USES covey_node covey_test_databases LABELS threads)

if(COVEY_BUILD_WORK)
  # As a user builds it: against the public headers alone. The system tests load it.
  add_library(affinity_plugin MODULE ${PROJECT_SOURCE_DIR}/examples/plugins/partner_affinity.cpp)
  target_include_directories(affinity_plugin PRIVATE ${PROJECT_SOURCE_DIR}/lib/include)
  set_target_properties(affinity_plugin PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/policies)
  covey_warnings(affinity_plugin)
endif()
