covey_module(node USES covey_agents covey_cluster covey_scheduler covey_throttling covey_config LINKS covey_proto_work
             EXCLUDE /node/http/)
