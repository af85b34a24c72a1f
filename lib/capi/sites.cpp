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
