covey_module(capi USES covey_channel)
