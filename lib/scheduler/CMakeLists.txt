covey_module(scheduler USES covey_base covey_config covey_store Threads::Threads LINKS covey_proto_work
             EXCLUDE /scheduler/simulated/)
add_subdirectory(simulated)
