#include "process/stored_origins.h"

namespace covey::process {

void put_origins(StoredOrigins& out, Origins::Table& known, xml::Element tree) {
  if (known.empty()) return;
  const auto put = [&](const std::string& text) {
    const auto entry = known.extract(text);
    if (!entry) return;
    stored::Origin& origin = *out.Add();
    origin.set_text(text);
    origin.mutable_offsets()->Add(entry.mapped().begin(), entry.mapped().end());
  };
  put(tree.own_text());
  for (const auto& [name, value] : tree.attributes()) put(value);
  for (const xml::Element child : tree.children()) put_origins(out, known, child);
}

Origins::Table origins_in(const StoredOrigins& stored) {
  Origins::Table table;
  for (const stored::Origin& each : stored)
    table[each.text()] = {each.offsets().begin(), each.offsets().end()};
  return table;
}

}  // namespace covey::process
