/* Takes a lock from C, and draws an order number under it. Each run gives the next number. */
#include <covey/covey.h>
#include <inttypes.h>
#include <stdio.h>

static covey_status draw(covey_channel* channel) {
  covey_lock* lock = NULL;
  int64_t order = 0;
  covey_status status = covey_lock_take(channel, "orders", 6000, -1, NULL, NULL, &lock);
  if (status == COVEY_OK) status = covey_counter_add(channel, "orders", 1, 30000, &order);
  if (status == COVEY_OK)
    printf("order %" PRId64 ", under token %" PRIu64 "\n", order, covey_lock_token(lock));
  covey_lock_free(lock);
  return status;
}

int main(int argc, char** argv) {
  covey_channel* channel = NULL;
  covey_options* options = covey_options_new(NULL);
  covey_set_name(options, argc > 1 ? argv[1] : "A");
  covey_set_stack(options, argc > 2 ? argv[2] : "UDP:PING:RAFT(members=A;log_dir=raft-orders)");
  covey_status status = covey_open("orders", options, &channel);
  covey_options_free(options);
  if (status == COVEY_OK) status = covey_connect(channel, 30000);
  if (status == COVEY_OK) status = draw(channel);
  if (status != COVEY_OK) fprintf(stderr, "%s\n", covey_last_error());
  covey_free(channel);
  return status == COVEY_OK ? 0 : 1;
}
