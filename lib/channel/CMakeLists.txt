find_package(OpenSSL REQUIRED)

covey_module(channel USES covey_stack covey_protocols covey_consensus covey_transports covey_discovery
             Threads::Threads LINKS OpenSSL::Crypto covey_utfcpp)
