# Debian's pkg-config file for Proton names a folder that does not exist.
find_library(COVEY_PROTON qpid-proton REQUIRED)
find_package(pugixml REQUIRED)
covey_module(agents USES covey_runtime covey_throttling
             LINKS covey_proto_work covey_url pugixml::pugixml ${COVEY_PROTON})
