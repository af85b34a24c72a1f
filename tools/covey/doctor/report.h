#pragma once

#include <string>
#include <vector>

namespace covey::tool::doctor {

/// What the checks found, in order.
class Report {
 public:
  /// Names what the following findings are about.
  void begin(std::string subject) { subject_ = std::move(subject); }

  void fine(std::string text);
  /// May be intended, or only costs speed.
  void warn(std::string text, std::string remedy = {});
  /// Keeps members apart.
  void fail(std::string text, std::string remedy = {});

  bool has_problems() const;
  void print() const;
  void print_json() const;

 private:
  struct Finding {
    std::string subject;
    std::string verdict;
    std::string text;
    std::string remedy;
  };

  std::string subject_;
  std::vector<Finding> findings_;
};

}  // namespace covey::tool::doctor
