if(COVEY_BUILD_WORK)
  covey_test(store USES covey_store covey_test_databases LABELS threads)
endif()
