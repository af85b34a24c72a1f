covey_module(cluster USES covey_channel)
