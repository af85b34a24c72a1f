covey_module(cluster USES covey_channel covey_runtime)
