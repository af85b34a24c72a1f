# Debian's pkg-config file for Proton names a folder that does not exist.
find_library(COVEY_PROTON qpid-proton REQUIRED)
covey_module(agents USES covey_runtime LINKS covey_proto_work covey_url ${COVEY_PROTON})
