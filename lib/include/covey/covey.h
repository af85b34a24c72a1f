/* Covey's C interface. It mirrors covey/channel.h, whose comments give the details.
 *
 * No exception leaves a function. Texts end with a zero byte; data has a size. Timeouts are in
 * milliseconds, and a negative one never passes. A function that returns a status refuses a null
 * argument with COVEY_INVALID; the others return zero or null for one. */
#ifndef COVEY_COVEY_H
#define COVEY_COVEY_H

#include <stddef.h>
#include <stdint.h>

#include "covey/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum covey_status {
  COVEY_OK = 0,
  COVEY_FULL = 1,           /* No room now, and the call may not wait. Nothing was sent. */
  COVEY_TIMED_OUT = 2,      /* A send sent nothing; a request may have arrived. */
  COVEY_NOT_MEMBER = 3,     /* The addressee is not in the view, or left before it replied. */
  COVEY_TOO_LARGE = 4,      /* Over the message size limit. */
  COVEY_WOULD_DEADLOCK = 5, /* The call would wait for its own thread. */
  COVEY_CLOSED = 6,
  COVEY_INVALID = 7,  /* A stack, setting or argument is wrong, so trying again will not help. */
  COVEY_FAILED = 8,   /* Something failed at run time. */
  COVEY_NO_MATCH = 9, /* The key is missing, the comparison failed, or the lock is another's. */
  COVEY_UNAVAILABLE = 10, /* No majority of the voters answered in time. Nothing was done. */
  COVEY_UNCERTAIN = 11    /* The same, but the write may have been done, or may yet be. */
} covey_status;

/* Such as "0.2.0". Thread-safe; the text lives for ever. */
COVEY_API const char* covey_version(void);
/* Why this thread's last call that did not give COVEY_OK failed. Valid until its next such call. */
COVEY_API const char* covey_last_error(void);
/* Lets stacks name JDBC_PING, KUBE_PING and S3_PING. This one function is in covey::work
 * (pkg-config's covey-work). Thread-safe, and harmless to repeat. It fails only if the program has
 * a layer of its own with one of these names, and sets no `covey_last_error`. */
COVEY_API covey_status covey_register_discovery(void);

/* Members, views and messages never change, so any thread may read them. What their functions
 * return lives as long as they do. */
typedef struct covey_member covey_member;
typedef struct covey_view covey_view;
typedef struct covey_message covey_message;

/* Random, never zero, and new for each channel. */
COVEY_API uint64_t covey_member_id(const covey_member* member);
COVEY_API const char* covey_member_name(const covey_member* member);
/* Empty unless it is a member of another site. */
COVEY_API const char* covey_member_site(const covey_member* member);
/* Null if it has no such key. */
COVEY_API const char* covey_member_metadata(const covey_member* member, const char* key);
/* Its keys, in order. Null past the last. */
COVEY_API const char* covey_member_metadata_key(const covey_member* member, size_t index);
/* An observer counts in no quorum, election or group request, and is never eligible to lead. */
COVEY_API int covey_member_is_observer(const covey_member* member);
COVEY_API int covey_member_is_eligible(const covey_member* member);

/* Rises with each view that a member sees. */
COVEY_API uint64_t covey_view_number(const covey_view* view);
COVEY_API size_t covey_view_size(const covey_view* view);
/* Oldest first; the first is the coordinator. These give null past the last. */
COVEY_API const covey_member* covey_view_member(const covey_view* view, size_t index);
COVEY_API const covey_member* covey_view_joined(const covey_view* view, size_t index);
/* Those that have changed their metadata or eligibility, or have resigned. Null past the last. */
COVEY_API const covey_member* covey_view_changed(const covey_view* view, size_t index);
/* Sets `reason`, unless null, to "left", "crashed", "unreachable" or "separated". */
COVEY_API const covey_member* covey_view_departed(const covey_view* view, size_t index,
                                                  const char** reason);
/* With FLUSH: those that come from the same view as this member, and have delivered the same
 * multicasts in it. Null past the last; there are none in a first view, and without FLUSH. */
COVEY_API const covey_member* covey_view_transitional(const covey_view* view, size_t index);
/* The groups that a merge united: the number of each one's last view, or zero past the last; and
 * its members, or null past the last. */
COVEY_API uint64_t covey_view_subgroup_number(const covey_view* view, size_t subgroup);
COVEY_API const covey_member* covey_view_subgroup_member(const covey_view* view, size_t subgroup,
                                                         size_t index);
/* The member for which the others vote. */
COVEY_API const covey_member* covey_view_candidate(const covey_view* view);

COVEY_API const covey_member* covey_message_from(const covey_message* message);
COVEY_API const void* covey_message_data(const covey_message* message);
COVEY_API size_t covey_message_size(const covey_message* message);
COVEY_API int covey_message_is_multicast(const covey_message* message);
/* With FLUSH: the number of the view in which it was sent. Otherwise, or from another site, 0. */
COVEY_API uint64_t covey_message_sent_in(const covey_message* message);
/* Its sender waits for `covey_reply`. */
COVEY_API int covey_message_is_request(const covey_message* message);
/* A copy that outlives the callback, to be answered later. Null if memory is short. */
COVEY_API covey_message* covey_message_copy(const covey_message* message);
/* Only for a copy. */
COVEY_API void covey_message_free(covey_message* message);

/* How to open a channel. One thread at a time may use it. The setters copy their texts. */
typedef struct covey_options covey_options;

/* Null if memory is short. Each callback gets `user` as its first argument. */
COVEY_API covey_options* covey_options_new(void* user);
COVEY_API void covey_options_free(covey_options* options);
/* A property string, XML, a preset, or the path of a file. By default "udp". */
COVEY_API covey_status covey_set_stack(covey_options* options, const char* stack);
COVEY_API covey_status covey_set_name(covey_options* options, const char* name);
COVEY_API covey_status covey_set_metadata(covey_options* options, const char* key,
                                          const char* value);
/* For ${name} in the stack. */
COVEY_API covey_status covey_set_variable(covey_options* options, const char* name,
                                          const char* value);
/* How many members a leader needs. By default 0: a majority of the last view that had one. */
COVEY_API covey_status covey_set_quorum(covey_options* options, size_t members);
/* If not zero, `covey_connect` waits for a group, and founds none. */
COVEY_API covey_status covey_set_join_only(covey_options* options, int join_only);
/* If not zero, this member counts in no quorum, election or group request. */
COVEY_API covey_status covey_set_observer(covey_options* options, int observer);
/* If zero, this member votes but does not lead. By default 1. */
COVEY_API covey_status covey_set_eligible(covey_options* options, int eligible);
/* How long `covey_close` waits for messages to arrive. By default 5000. */
COVEY_API covey_status covey_set_linger(covey_options* options, int64_t timeout);
/* If not zero, callbacks run inside `covey_poll`, rather than on a thread of the channel's own. */
COVEY_API covey_status covey_set_polled(covey_options* options, int polled);

/* Callbacks run one at a time, in the order of events, and may call any function. What they are
 * given is valid until they return. A null callback is not called. */
typedef void (*covey_view_callback)(void* user, const covey_view* view);
typedef void (*covey_message_callback)(void* user, const covey_message* message);
/* This member took the lead in that term or, with zero, lost it. Leadership is no lock. */
typedef void (*covey_leader_callback)(void* user, uint64_t term);
/* This member has begun or ceased to suspect another. */
typedef void (*covey_suspicion_callback)(void* user, const covey_member* member, int suspected);
/* With RELAY2: the sites that can be reached, this member's own included. */
typedef void (*covey_sites_callback)(void* user, const char* const* sites, size_t count);
/* With RELAY2: messages from or to that site may have been lost. */
typedef void (*covey_site_callback)(void* user, const char* site);
/* Points `data` at the piece of state with that index, which Covey copies before the next
 * callback, and returns its size: zero at the end. A transfer starts at index 0, and may
 * stop at any index. A merge asks for index 0 alone, to see whether the state is empty. */
typedef size_t (*covey_give_state_callback)(void* user, uint64_t index, const void** data);
/* With `first`, forget any earlier state. With `last`, which brings no data, it is whole. */
typedef void (*covey_take_state_callback)(void* user, const void* data, size_t size, int first,
                                          int last);
/* This member's state lost a merge. It is still whole; its replacement comes next. */
typedef void (*covey_state_lost_callback)(void* user);
/* With `fatal`, the channel has failed, and this is its last callback. */
typedef void (*covey_error_callback)(void* user, const char* text, int fatal);
/* The exception: it runs on any of Covey's threads, and may not use the channel.
 * Levels run from 0 for debug to 3 for errors. */
typedef void (*covey_log_callback)(void* user, int level, const char* text);

COVEY_API covey_status covey_on_view(covey_options* options, covey_view_callback callback);
COVEY_API covey_status covey_on_message(covey_options* options, covey_message_callback callback);
COVEY_API covey_status covey_on_leader(covey_options* options, covey_leader_callback callback);
COVEY_API covey_status covey_on_suspicion(covey_options* options,
                                          covey_suspicion_callback callback);
COVEY_API covey_status covey_on_sites(covey_options* options, covey_sites_callback callback);
COVEY_API covey_status covey_on_site_loss(covey_options* options, covey_site_callback callback);
/* Needs STATE_TRANSFER in the stack. */
COVEY_API covey_status covey_on_state(covey_options* options, covey_give_state_callback give,
                                      covey_take_state_callback take);
COVEY_API covey_status covey_on_state_lost(covey_options* options,
                                           covey_state_lost_callback callback);
COVEY_API covey_status covey_on_error(covey_options* options, covey_error_callback callback);
COVEY_API covey_status covey_on_log(covey_options* options, covey_log_callback callback);

/* One member of one group. Any thread may use it, but none beside or after `covey_free`. */
typedef struct covey_channel covey_channel;

/* Builds the stack and binds its sockets. The options may be freed or used again afterwards.
 * On failure `*channel` is null. */
COVEY_API covey_status covey_open(const char* cluster, const covey_options* options,
                                  covey_channel** channel);
/* Joins the group, or founds it. Callbacks may run before it returns. */
COVEY_API covey_status covey_connect(covey_channel* channel, int64_t timeout);
/* Finishes sending, leaves, and wakes all waiting calls. No new callback runs after it returns. */
COVEY_API void covey_close(covey_channel* channel);
/* After `covey_close`: how many bytes of messages it gave up when its linger ran out. */
COVEY_API size_t covey_undelivered_bytes(const covey_channel* channel);
/* Closes, if need be. */
COVEY_API void covey_free(covey_channel* channel);

/* This member as it was opened; views show later changes. Lives as long as the channel. */
COVEY_API const covey_member* covey_self(const covey_channel* channel);
/* The leader's id. Zero while there is none; a send to that gives COVEY_NOT_MEMBER. */
COVEY_API uint64_t covey_leader(const covey_channel* channel);
/* The term in which this member leads at this instant, or zero. */
COVEY_API uint64_t covey_leading_term(const covey_channel* channel);
/* Lets a view below the majority have a leader again. The missing members must really be dead. */
COVEY_API covey_status covey_declare_missing_dead(covey_channel* channel);
/* Passes the lead on. Gives COVEY_NOT_MEMBER, and goes on leading, if nobody can take over. */
COVEY_API covey_status covey_resign(covey_channel* channel);
COVEY_API covey_status covey_change_eligible(covey_channel* channel, int eligible);
/* Replaces this member's metadata with `count` keys and their values. A later view shows it. */
COVEY_API covey_status covey_change_metadata(covey_channel* channel, const char* const* keys,
                                             const char* const* values, size_t count);
/* These two call `visit` before they return, on the caller's thread: with the latest view, and
 * with each layer's counters. */
COVEY_API covey_status covey_latest_view(const covey_channel* channel, covey_view_callback visit,
                                         void* user);
COVEY_API covey_status covey_counters(const covey_channel* channel,
                                      void (*visit)(void* user, const char* name, uint64_t value),
                                      void* user);
/* Calls `visit` in the same way, with the channel's metrics in Prometheus' text format. */
COVEY_API covey_status covey_metrics(const covey_channel* channel,
                                     void (*visit)(void* user, const char* text), void* user);

/* As an addressee, the whole group. */
#define COVEY_EVERYONE UINT64_MAX
enum covey_send_flags {
  COVEY_UNRELIABLE = 1,     /* Sent once: it may be lost or overtaken. */
  COVEY_NO_LOOPBACK = 2,    /* A multicast is not delivered to its sender. */
  COVEY_THIS_SITE_ONLY = 16 /* With RELAY2: a multicast goes to no other site. */
};

/* Queues a copy of the data, waiting for room up to the timeout, but never inside a callback. */
COVEY_API covey_status covey_send(covey_channel* channel, uint64_t to, const void* data,
                                  size_t size, unsigned flags, int64_t timeout);

/* Whose answers a request to COVEY_EVERYONE waits for. */
enum covey_request_flags { COVEY_AWAIT_ALL = 0, COVEY_AWAIT_FIRST = 4, COVEY_AWAIT_MAJORITY = 8 };
typedef void (*covey_reply_callback)(void* user, uint64_t from, const void* data, size_t size);

/* Sends and waits; then, whatever the status, calls `visit` on the caller's thread with each reply
 * that came. The flags are one COVEY_AWAIT_ value, with or without COVEY_NO_LOOPBACK. */
COVEY_API covey_status covey_request(covey_channel* channel, uint64_t to, const void* data,
                                     size_t size, unsigned flags, int64_t timeout,
                                     covey_reply_callback visit, void* user);
/* Never waits. If it gives COVEY_OK, a later callback of the channel calls `visit` with each reply
 * that came, and then `done`, unless the channel closes first. `site` is null, except for a member
 * of another site. */
typedef void (*covey_done_callback)(void* user, covey_status status);
COVEY_API covey_status covey_request_async(covey_channel* channel, const char* site, uint64_t to,
                                           const void* data, size_t size, unsigned flags,
                                           int64_t timeout, covey_reply_callback visit,
                                           covey_done_callback done, void* user);
/* With RELAY2, for one member of another site, or for whichever member relays for it. An empty
 * site, which `covey_member_site` gives for a member of this group, means this group. */
#define COVEY_SITE_MASTER UINT64_C(0)
COVEY_API covey_status covey_site_send(covey_channel* channel, const char* site, uint64_t to,
                                       const void* data, size_t size, unsigned flags,
                                       int64_t timeout);
COVEY_API covey_status covey_site_request(covey_channel* channel, const char* site, uint64_t to,
                                          const void* data, size_t size, int64_t timeout,
                                          covey_reply_callback visit, void* user);
/* Takes that site offline for all of this one, or with zero brings it online. */
COVEY_API covey_status covey_change_site_offline(covey_channel* channel, const char* site,
                                                 int offline);
/* Calls `visit` before it returns. */
COVEY_API covey_status covey_offline_sites(const covey_channel* channel, covey_site_callback visit,
                                           void* user);
/* Replaces the state of every member of that site with this member's, and waits until all have it.
 * Gives COVEY_INVALID for an unknown site or without `covey_on_state`, and COVEY_FAILED for any
 * other cause, the timeout included. */
COVEY_API covey_status covey_push_state(covey_channel* channel, const char* site, int64_t timeout);
/* Never waits. */
COVEY_API covey_status covey_reply(covey_channel* channel, const covey_message* request,
                                   const void* data, size_t size);

/* Waits until the state has come, or no other member turned out to have one. */
COVEY_API covey_status covey_await_state(covey_channel* channel, int64_t timeout);

/* For a polled channel: runs the callbacks that are due, waiting up to the timeout for one. */
COVEY_API covey_status covey_poll(covey_channel* channel, int64_t timeout);
/* Readable while `covey_poll` has work or the channel is closed; -1 unless it is polled.
 * Do not read or close it. */
COVEY_API int covey_descriptor(const covey_channel* channel);

/* A named channel that shares the stack of one with FORK; covey/fork.h gives the details. Any
 * thread may use it, but none beside or after `covey_fork_free`, which may come after `covey_free`.
 */
typedef struct covey_fork covey_fork;

/* The options may have callbacks for views, messages and errors, and may be polled. Anything else
 * in them gives COVEY_INVALID. On failure `*fork` is null. Callbacks may run before it returns, but
 * not before `*fork` is set. */
COVEY_API covey_status covey_fork_open(covey_channel* channel, const char* name,
                                       const covey_options* options, covey_fork** fork);
/* These do for a fork what their namesakes do for a channel. */
COVEY_API void covey_fork_close(covey_fork* fork);
COVEY_API void covey_fork_free(covey_fork* fork);
COVEY_API covey_status covey_fork_send(covey_fork* fork, uint64_t to, const void* data, size_t size,
                                       unsigned flags, int64_t timeout);
COVEY_API covey_status covey_fork_request(covey_fork* fork, uint64_t to, const void* data,
                                          size_t size, unsigned flags, int64_t timeout,
                                          covey_reply_callback visit, void* user);
COVEY_API covey_status covey_fork_request_async(covey_fork* fork, uint64_t to, const void* data,
                                                size_t size, unsigned flags, int64_t timeout,
                                                covey_reply_callback visit,
                                                covey_done_callback done, void* user);
COVEY_API covey_status covey_fork_reply(covey_fork* fork, const covey_message* request,
                                        const void* data, size_t size);
COVEY_API covey_status covey_fork_poll(covey_fork* fork, int64_t timeout);
COVEY_API int covey_fork_descriptor(const covey_fork* fork);

/* For a stack with RAFT; covey/coordination.h gives the details. `visit` is called before the
 * function returns, on the caller's thread. A lock, election or watch may outlive its channel. */
typedef struct covey_lock covey_lock;
typedef struct covey_election covey_election;
typedef struct covey_watch covey_watch;
/* A zero byte follows the data. */
typedef void (*covey_data_callback)(void* user, const void* data, size_t size);
/* In a watch, null data means that the key was removed. A null key means that all earlier keys are
 * to be forgotten, and that those which exist come next. */
typedef void (*covey_item_callback)(void* user, const char* key, const void* data, size_t size);
typedef void (*covey_holder_callback)(void* user, uint64_t member, const char* name,
                                      const char* value, uint64_t token);
/* It runs on a thread of its own, beside any other callback. */
typedef void (*covey_lost_callback)(void* user);

/* The lease is from 1 s to 24 h; 6000 suits most. `wait` is for other holders, and the voters are
 * given at least 30 s. On failure `*lock` is null. */
COVEY_API covey_status covey_lock_take(covey_channel* channel, const char* name, int64_t lease,
                                       int64_t wait, covey_lost_callback on_lost, void* user,
                                       covey_lock** lock);
/* Greater than that of every earlier holder. */
COVEY_API uint64_t covey_lock_token(const covey_lock* lock);
/* As of this instant. Once zero, it stays zero. */
COVEY_API int covey_lock_held(const covey_lock* lock);
/* Unlocks. */
COVEY_API void covey_lock_free(covey_lock* lock);

/* Returns at once. `on_change` runs as `on_lost` does: with the token when this member is elected,
 * and, once that call has returned, with zero when it is deposed. */
COVEY_API covey_status covey_campaign(covey_channel* channel, const char* name, const char* value,
                                      int64_t lease, covey_leader_callback on_change, void* user,
                                      covey_election** election);
/* Zero unless this member leads. */
COVEY_API uint64_t covey_election_token(const covey_election* election);
/* Resigns. */
COVEY_API void covey_election_free(covey_election* election);
/* Who has the lock, or leads the election. */
COVEY_API covey_status covey_holder(covey_channel* channel, const char* name, int64_t timeout,
                                    covey_holder_callback visit, void* user);

/* `*value` is set to the counter's value afterwards. */
COVEY_API covey_status covey_counter_add(covey_channel* channel, const char* name, int64_t amount,
                                         int64_t timeout, int64_t* value);
COVEY_API covey_status covey_counter_get(covey_channel* channel, const char* name, int64_t timeout,
                                         int64_t* value);
COVEY_API covey_status covey_counter_cas(covey_channel* channel, const char* name, int64_t expected,
                                         int64_t value, int64_t timeout);

COVEY_API covey_status covey_map_put(covey_channel* channel, const char* key, const void* data,
                                     size_t size, int64_t timeout);
COVEY_API covey_status covey_map_get(covey_channel* channel, const char* key, int64_t timeout,
                                     covey_data_callback visit, void* user);
COVEY_API covey_status covey_map_remove(covey_channel* channel, const char* key, int64_t timeout);
/* For either value, null stands for a missing key. */
COVEY_API covey_status covey_map_cas(covey_channel* channel, const char* key, const void* expected,
                                     size_t expected_size, const void* data, size_t size,
                                     int64_t timeout);
COVEY_API covey_status covey_map_list(covey_channel* channel, const char* prefix, int64_t timeout,
                                      covey_item_callback visit, void* user);
/* `on_change` runs as one of the channel's callbacks, which must not free this watch. */
COVEY_API covey_status covey_map_watch(covey_channel* channel, const char* prefix, int64_t timeout,
                                       covey_item_callback on_change, void* user,
                                       covey_watch** watch);
COVEY_API void covey_watch_free(covey_watch* watch);

/* A voter's own state machine, as in covey/state_machine.h. It gets a command, a question, nothing
 * or a snapshot, and appends its result or snapshot to `output`. If it returns anything but zero,
 * the channel fails. */
typedef enum covey_machine_call {
  COVEY_APPLY,
  COVEY_QUERY,
  COVEY_SNAPSHOT,
  COVEY_RESTORE
} covey_machine_call;
typedef struct covey_output covey_output;
typedef int (*covey_machine_callback)(void* user, covey_machine_call call, const void* data,
                                      size_t size, covey_output* output);
COVEY_API void covey_output_append(covey_output* output, const void* data, size_t size);
COVEY_API covey_status covey_set_state_machine(covey_options* options, const char* name,
                                               covey_machine_callback callback);
COVEY_API covey_status covey_execute(covey_channel* channel, const void* data, size_t size,
                                     int64_t timeout, covey_data_callback visit, void* user);
COVEY_API covey_status covey_query(covey_channel* channel, const void* data, size_t size,
                                   int64_t timeout, covey_data_callback visit, void* user);

#ifdef __cplusplus
}
#endif

#endif
