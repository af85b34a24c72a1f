/* Loads Covey, joins a group, and returns from main with the channel open.
 * Usage: PROGRAM LIBRARY STACK "openssl first" | "covey first" */
#include <covey/covey.h>
#include <dlfcn.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOADED(name) ((__typeof__(name)*)dlsym(library, #name))

/* Runs after OpenSSL's exit handler, for long enough that the channel would use OpenSSL again. */
static void linger(void) {
  usleep(500000);
}

int main(int argc, char** argv) {
  atexit(linger);
  if (argc > 3 && strcmp(argv[3], "openssl first") == 0) OPENSSL_init_crypto(0, NULL);
  void* library = dlopen(argv[1], RTLD_NOW);
  covey_options* options = LOADED(covey_options_new)(NULL);
  LOADED(covey_set_stack)(options, argv[2]);
  LOADED(covey_set_join_only)(options, 1);
  covey_channel* channel = NULL;
  if (LOADED(covey_open)("exit", options, &channel) != COVEY_OK) return 1;
  return LOADED(covey_connect)(channel, 30000) == COVEY_OK ? 0 : 1;
}
