find_package(OpenSSL 3 REQUIRED)
find_path(COVEY_ASIO_INCLUDE_DIR asio.hpp REQUIRED)

covey_module(transports USES covey_stack Threads::Threads LINKS covey_proto_group OpenSSL::SSL
             EXCLUDE /simulated/)
target_include_directories(covey_transports SYSTEM PRIVATE ${COVEY_ASIO_INCLUDE_DIR})
target_compile_definitions(covey_transports PRIVATE ASIO_NO_DEPRECATED)

covey_add_folders(simulated)
