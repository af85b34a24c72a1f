#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "config/text.h"
#include "coordination/group.h"

namespace covey::tool {

/// A command of the form `covey NAME GROUP ACTION ARGUMENT..`.
class ActionCommand : public Command {
 public:
  std::vector<Option> options() override {
    return group_.before({{"ACTION", &words_[0], usage(), true},
                          {"ARGUMENT1", &words_[1],
                           "The action's arguments. Write -- before any that begins with -"},
                          {"ARGUMENT2", &words_[2], ""},
                          {"ARGUMENT3", &words_[3], ""}});
  }

  int run() override {
    const std::size_t given = words_.size() - std::ranges::count(words_, "");
    for (const Action& action : actions()) {
      const std::vector<std::string> form = config::split(action.form, " ");
      const std::size_t optional = form.back().starts_with('[') ? 1 : 0;
      if (form[0] != words_[0] || given > form.size() || given + optional < form.size()) continue;
      check_arguments(form);
      Visit visit(group_);
      return visit.run([&] { return action.run(visit); });
    }
    throw ConfigError("expected " + usage());
  }

 protected:
  struct Action {
    const char* form;  ///< Such as `list [PREFIX]`.
    std::function<int(Visit&)> run;
  };

  virtual std::vector<Action> actions() const = 0;
  /// Throws `ConfigError` for an argument that does not fit its place in the form.
  virtual void check_arguments(const std::vector<std::string>& /*form*/) const {}
  /// From 1; empty if it was left out.
  const std::string& argument(std::size_t place) const { return words_.at(place); }

 private:
  std::string usage() const {
    std::vector<std::string> forms;
    for (const Action& action : actions()) forms.emplace_back(action.form);
    return config::join(forms, " | ");
  }

  GroupOptions group_;
  std::array<std::string, 4> words_;
};

}  // namespace covey::tool
