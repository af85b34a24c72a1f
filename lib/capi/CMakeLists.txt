covey_module(capi USES covey_channel)
target_compile_definitions(covey_capi PRIVATE COVEY_VERSION="${PROJECT_VERSION}")
