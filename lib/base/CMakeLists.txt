covey_module(base)
