#include "runtime/plugin_file.h"

#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <cstring>

#include "config/text.h"
#include "covey/error.h"
#include "covey/extensions.h"

/// The linker points this at the ELF header of the file that this code is in.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

namespace covey::runtime {
namespace {

static_assert(std::string_view(detail::plugin_stamp.release.data()) == COVEY_RELEASE,
              "write the new release into PluginStamp in covey/extensions.h");

template <typename Record>
Record record_at(std::string_view library, std::size_t offset) {
  if (offset > library.size() || library.size() - offset < sizeof(Record))
    throw Error("it is cut short or damaged");
  Record record;
  std::memcpy(&record, library.data() + offset, sizeof record);
  return record;
}

void check_elf_header(std::string_view library) {
  if (!library.starts_with(ELFMAG)) throw Error("it is not a shared library for Linux");
  const auto header = record_at<ElfW(Ehdr)>(library, 0);
  const ElfW(Ehdr)& own = __ehdr_start;
  // For such a file, dlopen would say that it does not exist.
  if (header.e_ident[EI_CLASS] != own.e_ident[EI_CLASS] ||
      header.e_ident[EI_DATA] != own.e_ident[EI_DATA] || header.e_machine != own.e_machine) {
    throw Error("it was built for another architecture than this node's");
  }
  if (header.e_type != ET_DYN) throw Error("it is not a shared library; link it with -shared");
  // The section headers come last, and dlopen crashes on a file that lacks its end.
  if (header.e_shnum > 0)
    record_at<ElfW(Shdr)>(library, header.e_shoff + (header.e_shnum - 1) * sizeof(ElfW(Shdr)));
}

void check_stamp(std::string_view library) {
  const detail::PluginStamp& own = detail::plugin_stamp;
  if (library.find({reinterpret_cast<const char*>(&own), sizeof own}) != library.npos) return;
  const std::size_t at = library.find({own.marker.data(), own.marker.size()});
  std::string release = "0.1";  // That release left no stamp.
  if (at != library.npos) {
    const auto text = record_at<detail::PluginStamp>(library, at).release;
    release.assign(text.begin(), std::ranges::find(text, '\0'));
  }
  if (release == COVEY_RELEASE) {
    throw Error(
        "it was built against other headers, or another C++ standard library or its debug mode; "
        "build it again as this node was built, against Covey " COVEY_RELEASE);
  }
  throw Error(fmt::format(
      "it was built against the headers of Covey {}{}; build it again against those of {}",
      config::excerpt(release), at == library.npos ? " or without them" : "", COVEY_RELEASE));
}

}  // namespace

void check_plugin_file(std::string_view library) {
  check_elf_header(library);
  if (library.find("covey_plugin_v1") == library.npos)
    throw Error("it does not export covey_plugin_v1");
  check_stamp(library);
}

void weaken_unique_symbols(std::string& library) {
  const auto header = record_at<ElfW(Ehdr)>(library, 0);
  if (header.e_shnum == 0) throw Error("it has had its section headers removed");
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const auto section =
        record_at<ElfW(Shdr)>(library, header.e_shoff + index * sizeof(ElfW(Shdr)));
    if (section.sh_type != SHT_DYNSYM) continue;
    for (std::size_t done = 0; done < section.sh_size; done += sizeof(ElfW(Sym))) {
      auto symbol = record_at<ElfW(Sym)>(library, section.sh_offset + done);
      // These macros are the same for 32 and 64 bits.
      if (ELF64_ST_BIND(symbol.st_info) != STB_GNU_UNIQUE) continue;
      symbol.st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
      std::memcpy(library.data() + section.sh_offset + done, &symbol, sizeof symbol);
    }
  }
}

}  // namespace covey::runtime
