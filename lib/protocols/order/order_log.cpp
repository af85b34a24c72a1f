#include "protocols/order/order_log.h"

#include "group/sequencer.pb.h"
#include "protocols/control.h"

namespace covey {

void encode(const OrderPlace& place, wire::SequencerHeader_Place& out) {
  out.set_view(place.epoch.number);
  out.set_creator(on_wire(place.epoch.creator));
  out.set_position(place.position);
}

OrderPlace decode(const wire::SequencerHeader_Place& place) {
  return {{place.view(), MemberId{place.creator()}}, place.position()};
}

void encode(const OrderEntry& entry, wire::SequencerHeader& out) {
  encode(entry.place, *out.mutable_place());
  out.set_origin(on_wire(entry.batch.origin));
  out.set_sequence(entry.sequence);
  out.set_no_loopback(entry.batch.no_loopback);
  out.set_blank(entry.blank);
}

OrderEntry decode(const wire::SequencerHeader& header, Batch&& carrier) {
  return {decode(header.place()),
          header.sequence(),
          header.blank(),
          {.origin = MemberId{header.origin()},
           .no_loopback = header.no_loopback(),
           .headers = std::move(carrier.headers),
           .body = std::move(carrier.body)}};
}

}  // namespace covey
