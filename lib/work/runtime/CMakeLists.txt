find_library(COVEY_CCTZ cctz REQUIRED)
covey_module(runtime USES covey_base covey_config covey_store Threads::Threads ${COVEY_CCTZ}
             LINKS ${CMAKE_DL_LIBS})
target_compile_definitions(covey_runtime PRIVATE ASIO_STANDALONE ASIO_NO_DEPRECATED)
