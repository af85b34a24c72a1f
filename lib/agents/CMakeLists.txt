find_library(COVEY_CCTZ cctz REQUIRED)
# Debian's pkg-config file for Proton names a folder that does not exist.
find_library(COVEY_PROTON qpid-proton REQUIRED)
covey_module(agents USES covey_base covey_config covey_cluster covey_store Threads::Threads
             LINKS covey_scheduler covey_proto_work ${COVEY_PROTON} ${COVEY_CCTZ} covey_url)
