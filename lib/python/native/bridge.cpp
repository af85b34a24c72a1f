#include "bridge.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "covey/coordination.h"
#include "covey/directory.h"
#include "covey/node.h"

namespace covey::python {
namespace {

unsigned forks_so_far = 0;
// Borrowed from sys.modules, and kept for ever.
py::handle values_module;
py::handle errors_module;

py::object checked(PyObject* made) {
  if (made == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(made);
}

template <typename... Details>
void set_error(const char* kind, const std::exception& error, const Details&... details) {
  PyErr_SetObject(errors_module.attr(kind).ptr(),
                  py::make_tuple(str(error.what()), details...).ptr());
}

const char* class_for(CoordinationError::Kind kind) {
  using Kind = CoordinationError::Kind;
  if (kind == Kind::refused) return "Refused";
  if (kind == Kind::unavailable) return "Unavailable";
  return kind == Kind::uncertain ? "Uncertain" : "Closed";
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Raise& error) {
    set_error(error.kind, error);
  } catch (const CoordinationError& error) {
    set_error(class_for(error.kind()), error);
  } catch (const KeyConflict& error) {
    set_error("KeyConflict", error,
              tuple_of(error.items, [](const KeyConflict::Item& item) { return str(item.key); }));
  } catch (const Unavailable& error) {
    set_error("Unavailable", error);
  } catch (const ConfigError& error) {
    set_error("ConfigError", error);
  } catch (const Error& error) {
    set_error("Error", error);
  }
}

}  // namespace

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    // Python ends such a thread by unwinding it, which a destructor cannot pass on.
    for (;;) pause();
  }
}

Origin::Origin() : forks_(forks_so_far) {}

bool Origin::inherited() const {
  return forks_ != forks_so_far;
}

void Origin::check() const {
  if (inherited()) throw Error("this was opened before a fork, and only the parent can use it");
}

Record::Record(const char* name)
    : type_(values_module.attr(name)), names_(type_.attr("__match_args__")) {}

py::object Record::make(std::initializer_list<py::object> fields) const {
  if (fields.size() != names_.size()) throw Error("covey/values.py does not fit the native module");
  auto* type = reinterpret_cast<PyTypeObject*>(type_.ptr());
  py::object record = checked(type->tp_alloc(type, 0));
  Py_ssize_t index = 0;
  for (const py::object& field : fields) {
    PyObject* name = PyTuple_GET_ITEM(names_.ptr(), index++);
    if (PyObject_GenericSetAttr(record.ptr(), name, field.ptr()) != 0)
      throw py::error_already_set();
  }
  return record;
}

py::object str(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogateescape"));
}

void load_text(py::handle source, std::string& text) {
  PyObject* object = source.ptr();
  if (!PyUnicode_Check(object) && PyObject_CheckBuffer(object) == 0) {
    throw py::type_error(std::string("expected str or bytes, not ") + Py_TYPE(object)->tp_name);
  }
  const py::object data = checked(
      PyUnicode_Check(object) ? PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape")
                              : PyBytes_FromObject(object));
  text.assign(PyBytes_AS_STRING(data.ptr()), PyBytes_GET_SIZE(data.ptr()));
}

Duration duration(double seconds) {
  constexpr double century = 3.2e9;
  if (std::isnan(seconds)) throw ConfigError("a time must be a number of seconds, not NaN");
  return std::chrono::duration_cast<Duration>(
      std::chrono::duration<double>(std::clamp(seconds, 0.0, century)));
}

py::object member_of(const Member& member) {
  const Endpoint& place = member.endpoint;
  const py::object endpoint =
      place.empty() ? py::object(py::none()) : py::make_tuple(place.host(), place.port);
  return Record("Member")(number(member.id), str(member.name), str(member.site), endpoint,
                          dict_of(member.metadata, str), member.observer(), member.eligible());
}

py::object view_id_of(const ViewId& id) {
  return Record("ViewId")(id.number, number(id.creator));
}

py::object view_of(const View& view) {
  std::map<MemberId, py::object> known;
  const py::tuple members = tuple_of(
      view.members, [&](const Member& member) { return known[member.id] = member_of(member); });
  const auto among_members = [&](std::vector<MemberId> ids) {
    std::erase_if(ids, [&](MemberId id) { return !known.contains(id); });
    return tuple_of(ids, [&](MemberId id) { return known.at(id); });
  };
  const auto departure = [](const Departure& gone) {
    return Record("Departure")(member_of(gone.member), str(to_string(gone.reason)));
  };
  const auto subgroup = [&](const Subgroup& merged) { return among_members(merged.members); };
  return Record("View")(view_id_of(view.id), members, among_members(view.joined),
                        tuple_of(view.departed, departure), among_members(view.changed),
                        tuple_of(view.subgroups, subgroup), among_members(view.transitional));
}

PYBIND11_MODULE(_native, module) {
  values_module = py::module_::import("covey.values").release();
  errors_module = py::module_::import("covey.errors").release();
  pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; });
  py::register_local_exception_translator(translate);
  module.attr("version") = COVEY_VERSION;
  covey::register_jdbc_ping();
  covey::register_kube_ping();
  covey::register_s3_ping();
  bind_mailbox(module);
  bind_channel(module);
  bind_coordination(module);
  bind_node(module);
}

}  // namespace covey::python
