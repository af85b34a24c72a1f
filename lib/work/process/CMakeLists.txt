covey_module(process USES covey_runtime covey_stack LINKS covey_proto_work)
