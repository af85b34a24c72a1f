find_library(COVEY_CCTZ cctz REQUIRED)
covey_module(runtime USES covey_base covey_config covey_store Threads::Threads ${COVEY_CCTZ}
             LINKS covey_url PkgConfig::curl ${CMAKE_DL_LIBS})
target_compile_definitions(covey_runtime PRIVATE ASIO_STANDALONE ASIO_NO_DEPRECATED)
target_compile_definitions(covey_runtime PRIVATE
                           COVEY_RELEASE="${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}")
