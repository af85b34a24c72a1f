// A node inside an application: steps in C++, an idempotent submission, and process control.
#include <covey/node.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <iostream>
#include <stdexcept>

int main() {
  std::atomic<bool> partner_up{false};

  covey::NodeOptions options;
  options.settings = {{"store.url", "memory"},
                      {"property_string", "SHARED_LOOPBACK"},  // Leave it out to join a network.
                      {"process.invoice.steps", "translate,deliver"},
                      {"step.deliver.retries", "1"},
                      {"step.deliver.retryDelay", "10ms"}};
  options.extensions.services["translate"] = [](const covey::StepContext& step) {
    std::string text(step.document.view());
    std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
    return covey::Bytes(std::move(text));
  };
  options.extensions.services["deliver"] = [&](const covey::StepContext& step) {
    if (!partner_up) throw std::runtime_error("the partner is down");
    return step.document;
  };
  covey::Node node(std::move(options));
  node.start();

  const covey::Submission invoice{"invoice", covey::Bytes("ten widgets"), "order-17"};
  const covey::InstanceId id = node.submit({invoice}).front().id;
  if (node.submit({invoice}).front().duplicate) std::cout << "order-17 is stored once\n";

  std::cout << "halted: " << node.wait({id}).front().error << '\n';
  partner_up = true;
  node.resume({.states = {covey::InstanceState::halted}});
  node.wait({id});

  for (const covey::InstanceEvent& event : node.history(id)) {
    std::cout << "  " << event.outcome << ' ' << event.step << '\n';
  }
  std::cout << "result: " << node.document(id).value_or(covey::Bytes()).view() << '\n';
  node.drain();
  node.wait_stopped();
}
