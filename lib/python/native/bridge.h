#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "covey/channel.h"

// What the bindings share. One rule holds for all of them: Covey's threads never run Python code,
// take the GIL or own a Python object. They post to a `Mailbox`, which a Python thread reads.
namespace covey::python {

namespace py = pybind11;

/// An argument that may be `str`, taken as UTF-8, or anything that has bytes.
struct Text : std::string {};

/// Thrown to raise the class of that name in covey/errors.py.
struct Raise : Error {
  Raise(const char* name, const std::string& text) : Error(text), kind(name) {}
  const char* kind;
};

/// Releases the GIL while it exists. Unlike pybind11's guard, it does not abort the process if a
/// daemon thread comes back while the interpreter exits.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

template <typename Function>
auto without_gil(const Function& function) {
  const WithoutGil released;
  return function();
}

/// Remembers the process that made it. A forked child has the memory, but none of the threads.
class Origin {
 public:
  Origin();
  bool inherited() const;
  /// Throws in a forked child.
  void check() const;

 private:
  unsigned forks_;
};

/// Python's reference to an object. A forked child can neither use nor destroy it.
template <typename Object>
class Handle {
 public:
  explicit Handle(std::shared_ptr<Object> object)
      : object_(std::make_unique<std::shared_ptr<Object>>(std::move(object))) {}
  Handle(Handle&&) noexcept = default;
  ~Handle() {
    if (origin_.inherited()) std::ignore = object_.release();
  }

  bool inherited() const { return origin_.inherited(); }
  const std::shared_ptr<Object>& shared() const {
    origin_.check();
    return *object_;
  }
  Object* operator->() const { return shared().get(); }
  Object& operator*() const { return *shared(); }

 private:
  Origin origin_;
  std::unique_ptr<std::shared_ptr<Object>> object_;
};

/// Makes instances of a dataclass of covey/values.py, without running Python code. So Ctrl-C cannot
/// cut a conversion short, and lose what it was converting.
class Record {
 public:
  explicit Record(const char* name);

  template <typename... Fields>
  py::object operator()(const Fields&... fields) const {
    return make({py::object(py::detail::object_or_cast(fields))...});
  }

 private:
  py::object make(std::initializer_list<py::object> fields) const;

  py::object type_;
  py::tuple names_;
};

/// Bytes that are not UTF-8 become lone surrogates, as in file names, and `Text` turns those back.
py::object str(std::string_view text);
inline py::object bytes(std::string_view data) {
  return py::bytes(data.data(), data.size());
}

template <typename Range, typename Convert>
py::tuple tuple_of(const Range& items, const Convert& convert) {
  py::list list;
  for (const auto& item : items) list.append(convert(item));
  return py::tuple(std::move(list));
}

template <typename Map, typename Convert>
py::dict dict_of(const Map& items, const Convert& convert) {
  py::dict dict;
  for (const auto& [key, value] : items) dict[str(key)] = convert(value);
  return dict;
}

inline constexpr auto as_is = [](auto value) { return value; };

template <typename Map = std::map<std::string, std::string>>
Map map_of(const std::map<Text, Text>& texts) {
  return {texts.begin(), texts.end()};
}

/// Infinity becomes a century.
Duration duration(double seconds);
inline double seconds(std::chrono::duration<double> time) {
  return time.count();
}

inline std::uint64_t number(MemberId id) {
  return static_cast<std::uint64_t>(id);
}
py::object member_of(const Member& member);
py::object view_id_of(const ViewId& id);
py::object view_of(const View& view);

void bind_mailbox(py::module_& module);
void bind_channel(py::module_& module);
void bind_coordination(py::module_& module);
void bind_node(py::module_& module);

void load_text(py::handle source, std::string& text);

}  // namespace covey::python

template <>
struct pybind11::detail::type_caster<covey::python::Text> {
  PYBIND11_TYPE_CASTER(covey::python::Text, const_name("str | bytes"));

  bool load(handle source, bool /*convert*/) {
    covey::python::load_text(source, value);
    return true;
  }
};
