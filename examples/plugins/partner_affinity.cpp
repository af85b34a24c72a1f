// A scheduling policy that chooses the peer: all instances of one partner run on one node, where
// that partner's maps and connections are warm. The partner is a key's part before its first dash.
//
//   c++ -std=c++20 -shared -fPIC partner_affinity.cpp -o plugins/partner_affinity.so
//   covey node -D node.plugins=plugins -D SchedulingPolicyName=PartnerAffinity
//   covey submit --key acme-1017 invoice order.edi
#include <covey/extensions.h>

#include <functional>
#include <string>

namespace {

class PartnerAffinity : public covey::DistributionPolicy {
 public:
  covey::PeerChoice choose_peer(const covey::Placement& placement) override {
    const std::string_view key = placement.instance.key;
    if (key.empty()) return {covey::PeerChoice::Kind::built_in, ""};

    // Every node ranks the nodes alike, so they agree, and only a lost node's partners move.
    const std::string partner(key.substr(0, key.find('-')));
    const auto rank = [&](const covey::CandidateNode* node) {
      return std::hash<std::string>()(partner + "/" + std::string(node->name));
    };
    const covey::CandidateNode* best = placement.here.eligible ? &placement.here : nullptr;
    for (const covey::CandidateNode& peer : placement.peers) {
      if (peer.eligible && (best == nullptr || rank(&peer) > rank(best))) best = &peer;
    }
    if (best == nullptr || best == &placement.here) return {covey::PeerChoice::Kind::stay, ""};
    return {covey::PeerChoice::Kind::move, std::string(best->name)};
  }
};

}  // namespace

void covey_plugin_v1(const covey::PluginContext& /*context*/, covey::Extensions& extensions) {
  extensions.policies["PartnerAffinity"] = std::make_shared<PartnerAffinity>();
}
