#include "process/xml/merge.h"

#include <algorithm>
#include <map>
#include <span>

namespace covey::process::xml {
namespace {

using Group = std::vector<Element>;

/// An element's children by name. `names` is in the order of first appearance.
struct Groups {
  explicit Groups(Element parent) {
    if (!parent) return;
    for (const Element each : parent.children()) {
      Group& group = by_name[std::string(each.name())];
      if (group.empty()) names.emplace_back(each.name());
      group.push_back(each);
    }
  }

  std::vector<std::string> names;
  std::map<std::string, Group> by_name;
};

bool same(std::span<const Element> one, std::span<const Element> other) {
  return std::ranges::equal(one, other,
                            [](Element a, Element b) { return a.written() == b.written(); });
}

std::multimap<std::string, Element> by_content(const Group& group) {
  std::multimap<std::string, Element> index;
  for (const Element each : group) index.emplace(each.written(), each);
  return index;
}

/// Takes the first element with the same content out of the index, if there is one.
Element take(std::multimap<std::string, Element>& index, Element like) {
  const std::string content = like.written();
  const auto found = index.lower_bound(content);
  return found != index.end() && found->first == content ? index.extract(found).mapped()
                                                         : Element();
}

Group missing_from(const Group& group, const Group& wanted) {
  std::multimap<std::string, Element> index = by_content(group);
  Group missing;
  std::ranges::copy_if(wanted, std::back_inserter(missing),
                       [&](Element each) { return !take(index, each); });
  return missing;
}

class Merger {
 public:
  explicit Merger(const Names& appended) : appended_(appended) {}

  /// `base` may be absent.
  void merge(Element target, Element base, Element changed) {
    merge_attributes(target, base, changed);
    Groups in_target(target);
    Groups in_base(base);
    Groups in_changed(changed);
    std::vector<std::string> names = in_changed.names;
    std::ranges::copy_if(in_base.names, std::back_inserter(names), [&](const std::string& name) {
      return !in_changed.by_name.contains(name);
    });
    for (const std::string& name : names)
      merge_group(target, name, in_target.by_name[name], in_base.by_name[name],
                  in_changed.by_name[name]);
  }

  Names conflicts;

 private:
  static void merge_attributes(Element target, Element base, Element changed) {
    for (const auto& [name, value] : changed.attributes()) {
      if (!base || base.attribute(name.c_str()) != value) target.set_attribute(name, value);
    }
    if (!base) return;
    for (const auto& [name, value] : base.attributes()) {
      if (!changed.attribute(name.c_str())) target.remove_attribute(name);
    }
  }

  void merge_group(Element parent, const std::string& name, const Group& target, const Group& base,
                   const Group& changed) {
    if (same(base, changed)) return;
    if (appended_.contains(name) && changed.size() > base.size() &&
        same(base, std::span(changed).first(base.size()))) {
      for (const Element each : std::span(changed).subspan(base.size())) parent.add_copy(each);
      return;
    }
    const bool untouched = same(target, base);
    if (!untouched && base.size() <= 1 && target.size() == 1 && changed.size() == 1 &&
        target[0].has_children() && changed[0].has_children())
      return merge(target[0], base.empty() ? Element() : base[0], changed[0]);
    if (!untouched && base.size() > 1) return merge_list(parent, name, target, base, changed);
    if (!untouched && !(target.empty() && changed.empty())) conflicts.insert(name);
    for (const Element each : changed) {
      const Element copy = parent.add_copy(each);
      if (!target.empty()) target.front().put_before(copy);
    }
    std::ranges::for_each(target, &Element::remove);
  }

  /// Both have changed a list. Its items are known by their content, and one that has gone is taken
  /// to have become the one that is new in its turn.
  void merge_list(Element parent, const std::string& name, const Group& target, const Group& base,
                  const Group& changed) {
    const Group gone = missing_from(changed, base);
    const Group added = missing_from(base, changed);
    std::multimap<std::string, Element> present = by_content(target);
    for (std::size_t i = 0; i < std::max(gone.size(), added.size()); ++i) {
      const Element old = i < gone.size() ? take(present, gone[i]) : Element();
      const Element copy = i < added.size() ? parent.add_copy(added[i]) : Element();
      if (old && copy) old.put_before(copy);
      if (old) old.remove();
      if (!old && i < gone.size()) conflicts.insert(name);
    }
  }

  const Names& appended_;
};

}  // namespace

Names merge_changes(Element target, Element base, Element changed, const Names& appended) {
  Merger merger(appended);
  merger.merge(target, base, changed);
  return std::move(merger.conflicts);
}

void copy_changed_children(Element to, Element base, Element changed) {
  Groups in_base(base);
  Groups in_changed(changed);
  for (const std::string& name : in_changed.names) {
    if (same(in_base.by_name[name], in_changed.by_name[name])) continue;
    for (const Element each : in_changed.by_name[name]) to.add_copy(each);
  }
}

}  // namespace covey::process::xml
