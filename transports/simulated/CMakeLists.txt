covey_module(simulated USES covey_stack)
