find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
covey_module(scheduler USES covey_process covey_runtime covey_throttling
             LINKS covey_proto_work nlohmann_json::nlohmann_json OpenSSL::Crypto)
