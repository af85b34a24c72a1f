#include "config/key_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "config/foreign_keys.h"
#include "config/near_miss.h"
#include "config/settings.h"
#include "config/text.h"
#include "config/written_stack.h"

namespace covey::config {

KeyKind KeyReport::kind() const {
  if (fate == KeyFate::wrong) return KeyKind::wrong;
  if (fate == KeyFate::honoured) return KeyKind::honoured;
  return advice.empty() ? KeyKind::irrelevant : KeyKind::not_carried_over;
}

std::string KeyReport::to_string() const {
  constexpr const char* fates[] = {"honoured", "ignored", "wrong"};
  return fmt::format("{}: {} is {}{}{}", where, excerpt(key), fates[static_cast<int>(fate)],
                     reason.empty() ? "" : ": ", reason);
}

/// Decides what became of each written key, once the keys have been read.
class Settings::Reporter {
 public:
  explicit Reporter(const Settings& keys) : keys_(keys) {
    for (const auto& [key, value] : keys.effective_) {
      known_.push_back(key);
      if (keys.has(key)) note_variables(key, *keys.find(key));
    }
    for (const Property& property : keys.properties_) {
      for (std::string& name : variables_named_in(property.value)) named_.insert(std::move(name));
    }
  }

  KeyReport report(const Property& property) const { return report(property, judge(property)); }

  KeyReport report(const Property& property, Verdict verdict) const {
    if (!verdict.advice.empty() && is_waived(property)) {
      verdict.advice.clear();
      verdict.reason += fmt::format(" (accepted by {})", waiver_key);
    }
    return {property.key, property.where(), verdict.fate, verdict.reason,
            verdict.code, verdict.advice,   property.file};
  }

  /// Whether a setting would change if the template with this key were read.
  bool is_missed(const Property& unread) const {
    const std::string key = setting_of(unread);
    const bool read = keys_.effective_.contains(key);
    const Property* winner = keys_.find(key);
    if (winner == nullptr) return !unread.value.empty() && (read || is_own_key(key));
    // The dynamic form of a stack would win in the template too.
    if (without_file_prefix(winner->key).starts_with(dynamic_prefix)) return false;
    const bool weaker = winner->file + ".in" == unread.file || winner->origin == Origin::sandbox ||
                        file_stem(winner->file).ends_with("tuning");
    return read && weaker && differ(unread, *winner);
  }

  Verdict judge_remark(const Remark& remark) const {
    if (!remark.about.fault.empty()) return {KeyFate::wrong, remark.about.fault};
    const std::string key = setting_of(remark.about);
    if (remark.unread_key && is_own_key(key) && is_vital_key(key) &&
        keys_.effective_.contains(key) && !keys_.has(key)) {
      return {KeyFate::wrong,
              "the file made from this template is read instead, so write it there"};
    }
    return {KeyFate::ignored, remark.reason, KeyReason::other, remark.advice};
  }

 private:
  static bool differ(const Property& one, const Property& other) {
    return lower(without_spaces(one.value)) != lower(without_spaces(other.value));
  }

  void note_variables(const std::string& key, const Property& property) {
    const std::vector<std::string> names =
        key.ends_with("property_string")
            ? variables_named_by_stack(property.value, keys_.variables())
            : variables_named_in(property.value);
    for (const std::string& name : names) {
      variables_.insert(name);
      variables_.merge(keys_.expander_.environment_behind(name));
    }
    template_variables_.insert(property.filled_from.begin(), property.filled_from.end());
  }

  bool is_waived(const Property& property) const {
    const std::string file = std::filesystem::path(property.file).filename();
    return std::ranges::any_of(keys_.waived_, [&](const std::string& pattern) {
      return matches(pattern.c_str(), property.key) ||
             matches(pattern.c_str(), without_file_prefix(property.key)) ||
             matches(pattern.c_str(), file);
    });
  }

  /// The key under which the node looks for this property.
  std::string setting_of(const Property& property) const {
    if (!property.setting.empty()) return property.setting;
    std::string key = without_file_prefix(property.key);
    if (!key.starts_with(dynamic_prefix)) return key;
    std::string plain = key.substr(std::string_view(dynamic_prefix).size());
    return keys_.find(plain) == &property ? plain : key;
  }

  Verdict judge(const Property& property) const {
    const std::string key = setting_of(property);
    const Property* winner = keys_.find(key);
    const bool fills_template = template_variables_.contains(property.key);
    if (property.origin == Origin::sandbox && winner != &property) {
      return fills_template || property.chooses_branch ? Verdict{KeyFate::honoured, "as a variable"}
                                                       : judge_sandbox(property);
    }
    if (winner != &property) {
      const std::string own = without_file_prefix(property.key);
      const bool last = own != key && keys_.find(own) == &property;
      return last && (fills_template || variables_.contains(own))
                 ? Verdict{KeyFate::honoured, "as a variable"}
                 : overridden(property, *winner);
    }
    const auto given = keys_.verdicts_.find(key);
    if (given != keys_.verdicts_.end()) return judge_read(property, given->second);
    if (fills_template || variables_.contains(key) || key.starts_with("jgroups.")) {
      return property.fault.empty() ? Verdict{KeyFate::honoured, "as a variable"}
                                    : Verdict{KeyFate::wrong, property.fault};
    }
    if (auto verdict = foreign(property)) return std::move(*verdict);
    return judge_unknown(property, key);
  }

  /// For a key of `sandbox.cfg` that has had no effect.
  Verdict judge_sandbox(const Property& property) const {
    if (!property.setting.empty()) return overridden(property, *keys_.find(property.setting));
    if (auto verdict = foreign(property)) return std::move(*verdict);
    Verdict verdict{KeyFate::ignored, "it fills no key that is read"};
    const std::string setting = setting_named(property.key);
    const std::string key = setting.empty() ? without_file_prefix(property.key) : setting;
    if (keys_.effective_.contains(key) && !keys_.has(key)) {
      verdict.advice = "Move it to a .properties file";
    }
    return verdict;
  }

  Verdict overridden(const Property& property, const Property& winner) const {
    Verdict verdict{KeyFate::ignored, "overridden at " + winner.where(), KeyReason::overridden};
    const std::string stem = file_stem(property.file);
    // Sterling's setupfiles would copy the value into the generated file, but nothing here does.
    const bool uncopied = stem.ends_with("tuning") && file_stem(winner.file) == "noapp";
    // In Sterling each file has its own keys, so a key of another part merely has the same name.
    const bool namesake = is_replaced_file(stem) && find_foreign_file(winner) != nullptr &&
                          keys_.effective_.contains(setting_of(property));
    if ((uncopied || namesake) && !property.value.empty() && differ(property, winner)) {
      verdict.advice = "The two values differ. Make them the same, or delete one";
    }
    return verdict;
  }

  Verdict judge_read(const Property& property, Verdict verdict) const {
    if (verdict.fate == KeyFate::honoured && verdict.reason.empty()) {
      if (!keys_.has(setting_of(property))) {
        verdict.reason = "it gives the default";
      } else if (!property.setting.empty()) {
        verdict.reason = "as " + property.setting;
      }
    }
    if (verdict.fate != KeyFate::ignored || verdict.code == KeyReason::overridden) return verdict;
    const std::optional<Verdict> listed = foreign(property);
    verdict.advice = listed ? listed->advice : "Remove that cause, or delete the key";
    return verdict;
  }

  /// The verdict of the table of Sterling's and JPPF's keys, if it has this key.
  std::optional<Verdict> foreign(const Property& property) const {
    const ForeignKey* row = find_foreign_key(property.key);
    return row != nullptr ? std::optional(verdict_of(*row, property)) : std::nullopt;
  }

  Verdict verdict_of(const ForeignKey& row, const Property& property) const {
    Verdict verdict{KeyFate::ignored, row.reason};
    if (*row.settled_by != '\0' && keys_.has(row.settled_by)) {
      verdict.reason += fmt::format("; {} is set", row.settled_by);
    } else if (!row.is_harmless(property.value)) {
      verdict.advice = row.advice;
    }
    return verdict;
  }

  /// Such a key counts as not carried over, since nothing shows that it is harmless, unless its
  /// whole file is for something that Covey does not replace and it resembles no setting.
  Verdict judge_unknown(const Property& property, const std::string& key) const {
    const auto [meant, refused, vital] = find_near_miss(key, known_);
    const ForeignKey* const row = is_own_key(key) ? nullptr : find_foreign_file(property);
    if (row != nullptr && meant.empty()) return verdict_of(*row, property);
    Verdict verdict{KeyFate::ignored, "Covey has no such setting", KeyReason::unknown};
    if (!meant.empty()) verdict.reason += fmt::format("; did you mean {}?", meant);
    // Sterling's own keys, such as `admin_host`, may resemble Covey's by chance.
    const bool theirs = row != nullptr || (is_replaced_file(file_stem(property.file)) &&
                                           !is_own_key(key) && key.find('.') == std::string::npos);
    // A program that reads only some of the keys does not see all that serve as variables.
    if ((theirs ? vital : refused) && !named_.contains(key)) {
      verdict.fate = KeyFate::wrong;
    } else {
      verdict.advice = fmt::format("Correct or delete it, or list it in {}", waiver_key);
    }
    return verdict;
  }

  const Settings& keys_;
  std::vector<std::string> known_;
  std::set<std::string> variables_;           ///< The `${names}` behind the keys that were read.
  std::set<std::string> template_variables_;  ///< Likewise the `&NAMES;`.
  std::set<std::string> named_;               ///< The `${names}` in any key.
};

std::vector<KeyReport> Settings::report() const {
  const Reporter reporter(*this);
  std::vector<KeyReport> reports;
  reports.reserve(properties_.size() + remarks_.size());
  for (const Property& property : properties_) reports.push_back(reporter.report(property));
  for (const Remark& remark : remarks_) {
    if (remark.unread_key && !reporter.is_missed(remark.about)) continue;
    reports.push_back(reporter.report(remark.about, reporter.judge_remark(remark)));
  }
  for (const auto& [key, verdict] : verdicts_) {
    if (verdict.fate == KeyFate::wrong && !find(key)) {
      reports.push_back({key, "default", verdict.fate, verdict.reason});
    }
  }
  return reports;
}

}  // namespace covey::config
