find_library(COVEY_CCTZ cctz REQUIRED)
covey_module(throttling USES covey_config Threads::Threads LINKS ${COVEY_CCTZ} ${CMAKE_DL_LIBS})
