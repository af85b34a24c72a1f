covey_module(throttling USES covey_runtime)
