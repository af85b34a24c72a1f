// A layer of the application's own, placed by the property string. It marks each outgoing batch
// with a zone, and counts the batches that come from other zones.
#include <covey/channel.h>
#include <covey/protocol.h>

#include <iostream>

class Zone final : public covey::Protocol {
 public:
  Zone(covey::Environment& environment, const covey::Attributes& attributes)
      : Protocol(environment), zone_(attributes.text("name")) {}

  std::size_t overhead() const override { return header_cost + zone_.size(); }

  void handle_down(covey::Batch&& batch) override {
    push_header(batch, zone_);
    env().pass_down(std::move(batch));
  }

  void handle_up(covey::Batch&& batch) override {
    if (pop_header(batch).value_or(zone_) != zone_) ++foreign_;
    env().pass_up(std::move(batch));
  }

 private:
  std::string zone_;
  std::uint64_t& foreign_ = env().counter("foreign_batches");
};

int main(int argc, char** argv) {
  covey::register_layer({
      .name = "ZONE",
      .summary = "Counts traffic from other zones",
      .attributes = {{.name = "name", .default_value = "east", .help = "This member's zone"}},
      .create = [](auto& env, auto& attributes) { return std::make_unique<Zone>(env, attributes); },
  });
  covey::Channel channel({
      .stack = argc > 1 ? argv[1] : "UDP:PING:GMS:FRAG:ZONE(name=${ZONE:east})",
      .cluster = "chat",
      .on_view = [](auto& view) { std::cout << view.members.size() << " members" << std::endl; },
      .on_message =
          [&channel](const covey::Message& got) {
            std::cout << got.from.name << ": " << got.data << "\nbatches from other zones: "
                      << channel.counters()["ZONE.foreign_batches"] << std::endl;
          },
  });
  channel.connect();
  for (std::string line; std::getline(std::cin, line);) channel.multicast(line);
}
