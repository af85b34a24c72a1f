#include "command.h"
#include "node/plugins/trial.h"

namespace covey::tool {
namespace {

class TryPlugin : public Command {
 public:
  std::vector<Option> options() override { return {}; }
  int run() override { node::serve_plugin_trial(); }
};

const Registered<TryPlugin> plugin_trial("plugin trial",
                                         "A node runs this to try a plug-in before it loads it");

}  // namespace
}  // namespace covey::tool
