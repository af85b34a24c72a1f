add_library(covey_test_databases STATIC databases.cpp)
target_link_libraries(covey_test_databases PUBLIC covey_test_main)
target_compile_definitions(covey_test_databases
                           PRIVATE PRIVATE_POSTGRES="${PROJECT_SOURCE_DIR}/tools/private_postgres.py")
covey_warnings(covey_test_databases)
