#include "capi/messaging.h"

using covey::capi::guarded;
using covey::capi::required;

covey_status covey_site_send(covey_channel* channel, const char* site, uint64_t to,
                             const void* data, size_t size, unsigned flags, int64_t timeout) {
  return guarded([&] {
    return covey::capi::send_on(*required(channel, "channel"),
                                covey::capi::address_of(to, required(site, "site")), data, size,
                                flags, timeout);
  });
}

covey_status covey_site_request(covey_channel* channel, const char* site, uint64_t to,
                                const void* data, size_t size, int64_t timeout,
                                covey_reply_callback visit, void* user) {
  return guarded([&] {
    return covey::capi::request_on(
        *required(channel, "channel"), covey::capi::address_of(to, required(site, "site")),
        covey::capi::payload(data, size), covey::capi::group_request(0, timeout), visit, user);
  });
}

covey_status covey_change_site_offline(covey_channel* channel, const char* site, int offline) {
  const covey_status status = guarded([&] {
    covey::Channel& own = *required(channel, "channel");
    required(site, "site");
    return offline != 0 ? own.take_site_offline(site) : own.bring_site_online(site);
  });
  return status == COVEY_NOT_MEMBER ? covey::capi::fail(status, "no such site is known") : status;
}

covey_status covey_push_state(covey_channel* channel, const char* site, int64_t timeout) {
  return guarded([&] {
    required(channel, "channel")
        ->push_state(required(site, "site"), covey::capi::patience(timeout));
  });
}

covey_status covey_offline_sites(const covey_channel* channel, covey_site_callback visit,
                                 void* user) {
  return guarded([&] {
    required(visit, "visit");
    for (const std::string& site : required(channel, "channel")->offline_sites())
      visit(user, site.c_str());
  });
}
