#include "covey/covey.h"
#include "covey/directory.h"

covey_status covey_register_discovery() {
  try {
    covey::register_jdbc_ping();
    covey::register_kube_ping();
    covey::register_s3_ping();
    return COVEY_OK;
  } catch (...) {
    return COVEY_FAILED;
  }
}
