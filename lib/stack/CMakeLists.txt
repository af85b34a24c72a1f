covey_module(stack USES covey_base $<TARGET_NAME_IF_EXISTS:covey_config>)
