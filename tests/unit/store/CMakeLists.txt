if(COVEY_BUILD_WORK)
  find_package(SQLite3 REQUIRED)
  covey_test(store USES covey_store covey_scheduler covey_test_databases SQLite::SQLite3 LABELS threads)
endif()
