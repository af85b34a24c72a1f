find_package(rapidcheck REQUIRED)
covey_test(config USES covey_config covey_discovery covey_protocols covey_transports
           covey_utfcpp rapidcheck)
