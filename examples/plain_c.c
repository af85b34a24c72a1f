/* The chat member in C: cc plain_c.c $(pkg-config --cflags --libs covey) */
#include <covey/covey.h>
#include <stdio.h>
#include <string.h>

static void show_view(void* out, const covey_view* view) {
  fprintf(out, "%zu members\n", covey_view_size(view));
  fflush(out);
}

static void show_message(void* out, const covey_message* message) {
  fprintf(out, "%s: %.*s\n", covey_member_name(covey_message_from(message)),
          (int)covey_message_size(message), (const char*)covey_message_data(message));
  fflush(out);
}

int main(int argc, char** argv) {
  covey_options* options = covey_options_new(stdout);
  covey_set_stack(options, argc > 1 ? argv[1] : "udp");
  covey_on_view(options, show_view);
  covey_on_message(options, show_message);

  covey_channel* channel;
  covey_status status = covey_open("chat", options, &channel);
  covey_options_free(options);
  if (status == COVEY_OK) status = covey_connect(channel, 30000);

  char line[4096];
  while (status == COVEY_OK && fgets(line, sizeof line, stdin)) {
    status = covey_send(channel, COVEY_EVERYONE, line, strcspn(line, "\n"), 0, 30000);
  }
  if (status != COVEY_OK) fprintf(stderr, "%s\n", covey_last_error());
  covey_free(channel);
  return status != COVEY_OK;
}
