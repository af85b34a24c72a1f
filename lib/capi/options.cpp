#include "capi/boundary.h"

using covey::ChannelOptions;
using covey::capi::guarded;
using covey::capi::handle;
using covey::capi::required;

namespace {

template <typename Change>
covey_status change(covey_options* options, Change apply) {
  return guarded([&] { apply(required(options, "options")->value); });
}

/// Sets a callback to `relay`, with the C function and the user's pointer as its first arguments.
template <typename Slot, typename Callback, typename Relay>
covey_status connect_callback(covey_options* options, Slot ChannelOptions::* slot,
                              Callback* callback, Relay relay) {
  return change(options, [&](ChannelOptions& value) {
    value.*slot =
        callback != nullptr ? Slot(std::bind_front(relay, callback, options->user)) : nullptr;
  });
}

covey::StateSource state_source(covey_give_state_callback give, void* user) {
  return [give, user, index = uint64_t{0}]() mutable {
    const void* data = nullptr;
    const size_t size = give(user, index++, &data);
    if (size == 0) return std::string();
    return std::string(static_cast<const char*>(required(data, "a piece of state")), size);
  };
}

}  // namespace

covey_options* covey_options_new(void* user) {
  covey_options* options = nullptr;
  guarded([&] { options = new covey_options{.user = user}; });
  return options;
}

void covey_options_free(covey_options* options) {
  delete options;
}

covey_status covey_set_stack(covey_options* options, const char* stack) {
  return change(options, [&](ChannelOptions& value) { value.stack = required(stack, "stack"); });
}

covey_status covey_set_name(covey_options* options, const char* name) {
  return change(options, [&](ChannelOptions& value) { value.name = required(name, "name"); });
}

covey_status covey_set_metadata(covey_options* options, const char* key, const char* value) {
  return change(options, [&](ChannelOptions& changed) {
    changed.metadata[required(key, "key")] = required(value, "value");
  });
}

covey_status covey_set_variable(covey_options* options, const char* name, const char* value) {
  return change(options, [&](ChannelOptions& changed) {
    changed.variables[required(name, "name")] = required(value, "value");
  });
}

covey_status covey_set_quorum(covey_options* options, size_t members) {
  return change(options, [&](ChannelOptions& value) { value.quorum = members; });
}

covey_status covey_set_join_only(covey_options* options, int join_only) {
  return change(options, [&](ChannelOptions& value) { value.join_only = join_only != 0; });
}

covey_status covey_set_observer(covey_options* options, int observer) {
  return change(options, [&](ChannelOptions& value) { value.observer = observer != 0; });
}

covey_status covey_set_eligible(covey_options* options, int eligible) {
  return change(options, [&](ChannelOptions& value) { value.eligible = eligible != 0; });
}

covey_status covey_set_linger(covey_options* options, int64_t timeout) {
  return change(options,
                [&](ChannelOptions& value) { value.linger = covey::capi::patience(timeout); });
}

covey_status covey_set_polled(covey_options* options, int polled) {
  return change(options, [&](ChannelOptions& value) {
    value.delivery = polled != 0 ? covey::Delivery::polled : covey::Delivery::thread;
  });
}

covey_status covey_on_view(covey_options* options, covey_view_callback callback) {
  return connect_callback(options, &ChannelOptions::on_view, callback,
                          [](covey_view_callback call, void* user, const covey::View& view) {
                            call(user, handle(&view));
                          });
}

covey_status covey_on_message(covey_options* options, covey_message_callback callback) {
  return connect_callback(options, &ChannelOptions::on_message, callback,
                          [](covey_message_callback call, void* user,
                             const covey::Message& message) { call(user, handle(&message)); });
}

covey_status covey_on_leader(covey_options* options, covey_leader_callback callback) {
  const auto relay = [](covey_leader_callback call, void* user, uint64_t term = 0) {
    call(user, term);
  };
  const covey_status status =
      connect_callback(options, &ChannelOptions::on_elected, callback, relay);
  if (status != COVEY_OK) return status;
  return connect_callback(options, &ChannelOptions::on_deposed, callback, relay);
}

covey_status covey_on_suspicion(covey_options* options, covey_suspicion_callback callback) {
  return connect_callback(options, &ChannelOptions::on_suspicion, callback,
                          [](covey_suspicion_callback call, void* user, const covey::Member& member,
                             bool suspected) { call(user, handle(&member), suspected); });
}

covey_status covey_on_sites(covey_options* options, covey_sites_callback callback) {
  return connect_callback(
      options, &ChannelOptions::on_sites, callback,
      [](covey_sites_callback call, void* user, const std::vector<std::string>& sites) {
        std::vector<const char*> names;
        names.reserve(sites.size());
        for (const std::string& site : sites) names.push_back(site.c_str());
        call(user, names.data(), names.size());
      });
}

covey_status covey_on_site_loss(covey_options* options, covey_site_callback callback) {
  return connect_callback(options, &ChannelOptions::on_site_loss, callback,
                          [](covey_site_callback call, void* user, const std::string& site) {
                            call(user, site.c_str());
                          });
}

covey_status covey_on_state(covey_options* options, covey_give_state_callback give,
                            covey_take_state_callback take) {
  const covey_status status =
      connect_callback(options, &ChannelOptions::get_state, give, state_source);
  if (status != COVEY_OK) return status;
  return connect_callback(
      options, &ChannelOptions::on_state, take,
      [](covey_take_state_callback call, void* user, const covey::StatePiece& piece) {
        call(user, piece.data.data(), piece.data.size(), piece.first, piece.last);
      });
}

covey_status covey_on_state_lost(covey_options* options, covey_state_lost_callback callback) {
  return connect_callback(options, &ChannelOptions::on_state_lost, callback,
                          [](covey_state_lost_callback call, void* user) { call(user); });
}

covey_status covey_on_error(covey_options* options, covey_error_callback callback) {
  return connect_callback(
      options, &ChannelOptions::on_error, callback,
      [](covey_error_callback call, void* user, const covey::ErrorReport& report) {
        call(user, report.text.c_str(), report.fatal);
      });
}

covey_status covey_on_log(covey_options* options, covey_log_callback callback) {
  return connect_callback(
      options, &ChannelOptions::log, callback,
      [](covey_log_callback call, void* user, covey::LogLevel level, std::string_view text) {
        call(user, static_cast<int>(level), std::string(text).c_str());
      });
}
