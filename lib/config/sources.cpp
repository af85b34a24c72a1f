#include "config/sources.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "config/foreign_keys.h"
#include "config/includes.h"
#include "config/templates.h"
#include "config/text.h"
#include "config/written_stack.h"
#include "covey/error.h"

namespace covey::config {
namespace {

using std::filesystem::path;

constexpr std::size_t max_files_per_folder = 4096;
constexpr std::size_t max_include_depth = 16;
constexpr std::size_t max_included_files = 1000;
constexpr std::size_t max_included_keys = 100'000;
constexpr std::size_t max_included_bytes = 8 * max_properties_bytes;
constexpr const char* sandbox_file = "sandbox.cfg";

/// Keys of a later layer win, whatever their files are called.
enum class Layer { sandbox, tuning_defaults, other_names, plain, system, customer };

Layer layer_of_file(const path& file) {
  // The file may come from Windows, which ignores the case of names.
  const std::string stem = lower(file_stem(file));
  if (stem == "customer_overrides") return Layer::customer;
  if (stem == "system_overrides") return Layer::system;
  if (stem == "tuningdefaults") return Layer::tuning_defaults;
  return file.filename() == sandbox_file ? Layer::sandbox : Layer::plain;
}

Layer layer_of_key(const Property& property, const path& file) {
  const Layer layer = layer_of_file(file);
  if (layer != Layer::plain) return layer;
  // The tuning utility's names are in capitals, and Covey has some of them unchanged.
  const bool capitals =
      std::ranges::none_of(property.key, [](char c) { return c >= 'a' && c <= 'z'; });
  const bool tuning = capitals && file_stem(file).ends_with("tuning");
  return tuning || !property.setting.empty() ? Layer::other_names : layer;
}

bool is_template(const path& file) {
  return file.extension() == ".in";
}

bool is_file(const path& file) {
  std::error_code absent;
  return is_regular_file(file, absent);
}

/// The same for all spellings of a file's path.
path identity_of(const path& file) {
  std::error_code error;
  const path whole = canonical(file, error);
  return error ? file : whole;
}

/// A folder's properties files and templates, by name.
std::vector<path> files_in(const path& folder, std::error_code& error) {
  std::map<std::pair<std::string, bool>, path> ordered;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const path& file = entry.path();
    const std::string name = is_template(file) ? file.stem() : file.filename();
    const bool wanted = matches("*.properties", name) || matches("*.properties_*_ext", name);
    std::error_code unreadable;
    if (!wanted || name.starts_with('.') || entry.is_directory(unreadable)) continue;
    ordered[{name, is_template(file)}] = file;
    if (ordered.size() > max_files_per_folder) {
      fail_at(folder.string(), fmt::format("holds over {} files", max_files_per_folder));
    }
  }
  std::vector<path> files;
  files.reserve(ordered.size());
  for (const auto& [order, file] : ordered) files.push_back(file);
  return files;
}

std::vector<path> files_of(const path& given) {
  std::error_code error;
  if (!is_directory(given, error)) return {given};
  std::vector<path> files = files_in(given, error);
  if (error) fail_at(given.string(), error.message());
  if (files.empty()) fail_at(given.string(), "holds no .properties file");
  if (is_file(given / sandbox_file)) files.push_back(given / sandbox_file);
  return files;
}

TemplateVariables read_template_variables(const path& folder, const Variables& defines) {
  TemplateVariables variables{.has_sandbox = is_file(folder / sandbox_file)};
  std::vector<path> files{folder / "tuningDefaults.properties"};
  std::error_code unlisted;
  for (const path& file : files_in(folder.empty() ? "." : folder, unlisted)) {
    const bool tuning = file_stem(file).ends_with("tuning") && stem_of_original(file).empty();
    if (tuning && !is_template(file)) files.push_back(file);
  }
  files.push_back(folder / sandbox_file);
  for (const path& file : files) {
    if (!is_file(file)) continue;
    for (Property& property : parse_properties(read_text_file(file, max_properties_bytes), file)) {
      variables.values[property.key] = std::move(property.value);
    }
  }
  for (const auto& [name, value] : defines) variables.values[name] = value;
  return variables;
}

class SourceReader {
 public:
  explicit SourceReader(const Variables& defines) : defines_(defines) {}

  Sources read(const std::vector<std::string>& paths) {
    std::vector<std::vector<path>> groups;
    for (const std::string& given : paths) {
      for (const path& file : groups.emplace_back(files_of(given)))
        given_.insert(identity_of(file));
    }
    for (const std::vector<path>& files : groups) read_group(files);
    // A sandbox gives only the default name, so it does not beat an earlier path's `node.name`.
    std::ranges::stable_partition(
        result_.properties, [](const Property& one) { return one.origin == Origin::sandbox; });
    add_defines();
    return std::move(result_);
  }

 private:
  /// They have no order of their own, so here too Covey's name for a key wins.
  void add_defines() {
    std::vector<Property> defined;
    defined.reserve(defines_.size());
    for (const auto& [key, value] : defines_) {
      translate(defined.emplace_back(Property{.key = key, .value = value}));
      if (key == "NODE_NAME" && is_named_by_sandbox()) defined.back().setting = "node.name";
    }
    std::ranges::stable_partition(defined, [](const auto& one) { return !one.setting.empty(); });
    std::ranges::move(defined, std::back_inserter(result_.properties));
  }

  bool is_named_by_sandbox() const {
    const std::vector<Property>& all = result_.properties;
    return std::ranges::count(all, "node.name", &Property::setting) > 0 &&
           std::ranges::none_of(
               all, [](const auto& one) { return without_file_prefix(one.key) == "node.name"; });
  }

  /// Reads the files of one path.
  void read_group(const std::vector<path>& files) {
    included_.clear();
    std::vector<std::pair<path, Sources>> contents;
    for (const path& file : files) {
      Sources& content = contents.emplace_back(file, Sources()).second;
      if (!skip(file, files, content.remarks)) read_file(file, content);
    }
    std::map<Layer, std::vector<Property>> layers;
    for (auto& [file, content] : contents) {
      if (layer_of_file(file) == Layer::plain && included_.contains(identity_of(file))) continue;
      for (Property& property : content.properties) {
        if (layer_of_file(file) == Layer::sandbox) mark_sandbox(property, files.size() == 1);
        layers[layer_of_key(property, file)].push_back(std::move(property));
      }
      std::ranges::move(content.remarks, std::back_inserter(result_.remarks));
    }
    for (auto& [layer, properties] : layers) {
      std::ranges::move(properties, std::back_inserter(result_.properties));
    }
  }

  /// Tells whether `file`, one of a path's `files`, is left out, and if so adds the reason.
  bool skip(const path& file, const std::vector<path>& files, std::vector<Remark>& remarks) {
    const Property whole{"the file", {}, file};
    const path generated = path(file).replace_extension();
    const std::string original = stem_of_original(file);
    if (!original.empty() && std::ranges::count(files, original, file_stem) > 0) {
      remarks.push_back({whole, fmt::format("it is named like a backup of {}.properties", original),
                         "Move it out of the folder, or rename it if it is meant to be read"});
    } else if (is_template(file) && given_.contains(identity_of(generated))) {
      remarks.push_back({whole, fmt::format("{} was made from it, and is read instead",
                                            generated.filename().string())});
      note_unread_keys(file, remarks);
    } else if (files.size() > 1 && file_stem(file) == "tuningFormulas") {
      remarks.push_back({whole, "the results of its formulas are in tuning.properties"});
    }
    return !remarks.empty();
  }

  void note_unread_keys(const path& file, std::vector<Remark>& remarks) {
    // The tuning utility writes to the generated file, which therefore differs on purpose.
    if (file_stem(file).starts_with("tuning")) return;
    try {
      const std::string text = read_text_file(file, max_properties_bytes);
      std::ranges::move(unread_keys(text, file, variables_for(file)), std::back_inserter(remarks));
    } catch (const ConfigError&) {  // NOLINT(bugprone-empty-catch): the node needs nothing from it
    }
  }

  TemplateVariables& variables_for(const path& file) {
    const path folder = file.parent_path();
    if (!variables_.contains(folder))
      variables_.emplace(folder, read_template_variables(folder, defines_));
    return variables_.at(folder);
  }

  /// A `sandbox.cfg` that is named by itself is read as settings too.
  void mark_sandbox(Property& property, bool named) const {
    const auto variables = variables_.find(path(property.file).parent_path());
    property.chooses_branch =
        variables != variables_.end() && variables->second.tested.contains(property.key);
    property.origin = named ? Origin::shipped : Origin::sandbox;
    if (property.key == "NODE_NAME") {
      property.setting = "node.name";
    } else if (!named) {
      property.setting.clear();
    }
  }

  ParsedFile parse(const path& file, Sources& into) {
    const std::string text = read_text_file(file, max_properties_bytes);
    if (!reading_.empty()) included_bytes_ += text.size();
    if (!is_template(file)) return parse_file(text, file);
    return parse_template(text, file, variables_for(file), into.remarks);
  }

  // NOLINTNEXTLINE(misc-no-recursion): at most `max_include_depth` deep
  void read_file(const path& file, Sources& into) {
    ParsedFile parsed = parse(file, into);
    if (!reading_.empty()) included_keys_ += parsed.properties.size();
    const bool shipped = is_template(file) || is_file(file.string() + ".in");
    reading_.push_back(identity_of(file));
    auto directive = parsed.directives.begin();
    for (Property& property : parsed.properties) {
      for (; directive != parsed.directives.end() && directive->line < property.line; ++directive) {
        follow(*directive, into);
      }
      property.origin = shipped ? Origin::shipped : Origin::plain;
      translate(property);
      into.properties.push_back(std::move(property));
    }
    for (; directive != parsed.directives.end(); ++directive) follow(*directive, into);
    reading_.pop_back();
  }

  // NOLINTNEXTLINE(misc-no-recursion): see `read_file`
  void follow(const Property& directive, Sources& into) {
    if (directive.key.starts_with("#:if") && !is_template(directive.file)) {
      into.remarks.push_back({directive,
                              "only a .in template has conditions, so all its branches apply",
                              "Delete the branches that you do not want, or rename the file"});
    }
    if (resembles_include(directive)) {
      into.remarks.push_back({{"the include", {}, directive.file, directive.line},
                              "spelt this way it is a comment, in JPPF too",
                              "Write #!include file PATH, or delete the line"});
    }
    const std::optional<path> file = find_or_refuse(directive, into);
    if (!file) return;
    if (std::ranges::count(reading_, identity_of(*file)) > 0) {
      fail_at(directive.where(), fmt::format("#!include leads in a circle to {}", file->string()));
    }
    if (reading_.size() > max_include_depth) {
      fail_at(directive.where(),
              fmt::format("#!include is nested over {} deep", max_include_depth));
    }
    if (++includes_ > max_included_files || included_keys_ > max_included_keys ||
        included_bytes_ > max_included_bytes) {
      fail_at(directive.where(),
              fmt::format("#!include brings in over {} files, {} keys or {} bytes",
                          max_included_files, max_included_keys, max_included_bytes));
    }
    included_.insert(identity_of(*file));
    read_file(*file, into);
  }

  /// Records the refusal as a fault, so that one check shows it along with all the others.
  static std::optional<path> find_or_refuse(const Property& directive, Sources& into) {
    try {
      return included_file(directive);
    } catch (const ConfigError& error) {
      // The rest of the line may be a URL with a password.
      into.remarks.push_back({{.key = "#!include",
                               .file = directive.file,
                               .line = directive.line,
                               .fault = error.what()}});
      return std::nullopt;
    }
  }

  const Variables& defines_;
  Sources result_;
  std::set<path> given_;       ///< The files of all paths.
  std::set<path> included_;    ///< The files that the current path's files include.
  std::vector<path> reading_;  ///< The current file, after those that led to it.
  std::map<path, TemplateVariables> variables_;  ///< By folder.
  std::size_t includes_ = 0;
  std::size_t included_keys_ = 0;
  std::size_t included_bytes_ = 0;
};

}  // namespace

Sources read_sources(const std::vector<std::string>& paths, const Variables& defines) {
  return SourceReader(defines).read(paths);
}

}  // namespace covey::config
