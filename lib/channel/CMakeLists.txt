find_package(OpenSSL REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core)

covey_module(channel USES covey_stack covey_protocols covey_consensus covey_transports covey_discovery
             Threads::Threads LINKS OpenSSL::Crypto PkgConfig::prometheus covey_utfcpp)
