covey_module(stack USES covey_base $<TARGET_NAME_IF_EXISTS:covey_config>)
set_source_files_properties(inspection.cpp PROPERTIES COMPILE_DEFINITIONS COVEY_VERSION="${PROJECT_VERSION}")
