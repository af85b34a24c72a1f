find_package(OpenSSL REQUIRED)
covey_module(node USES covey_agents covey_cluster covey_scheduler covey_throttling covey_config
             LINKS covey_proto_work OpenSSL::Crypto EXCLUDE /node/http/)
