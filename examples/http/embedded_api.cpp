// A node inside an application, with the HTTP API and the dashboard of `covey node`.
// Arguments are settings, such as node.basePort=7710 or admin.tokenFile=token. To try it:
//
//   echo hello | covey submit --wait shout -
//   covey drain
#include <covey/http.h>
#include <covey/node.h>

#include <algorithm>
#include <cctype>
#include <iostream>

int main(int argc, char** argv) try {
  covey::NodeOptions options;
  options.settings = {{"store.url", "memory"},
                      {"property_string", "SHARED_LOOPBACK"},  // Leave it out to join a network.
                      {"process.shout.steps", "capitalise"}};
  for (const std::string setting : std::vector(argv + 1, argv + argc)) {
    const std::size_t sign = setting.find('=');
    options.settings[setting.substr(0, sign)] = setting.substr(sign + 1);
  }
  options.extensions.services["capitalise"] = [](const covey::StepContext& step) {
    std::string text(step.document.view());
    std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
    return covey::Bytes(std::move(text));
  };

  covey::Node node(std::move(options));
  const covey::HttpApi api(node);  // It is declared after the node, so it is destroyed first.
  node.start();
  std::cout << "the dashboard is at " << api.url() << '\n' << std::flush;
  node.wait_stopped();
} catch (const covey::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
