#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "store/odbc/session.h"

namespace covey::store::odbc {

/// A statement with `?` for each parameter, which may be run many times. Calls throw as
/// `Session::check` does.
class Prepared {
 public:
  Prepared(const Session& session, std::string text);

  SQLHSTMT handle() const { return statement_.get(); }
  /// Has the database compile it, if the driver does so when asked for the result's columns.
  void describe();
  /// Each value is `Untyped`, or an integer of 32 bits.
  void run(std::span<const sql::Value> values, const sql::RowSink& sink);
  /// Runs it once for each value of its only parameter, in one call of the driver. It cannot be
  /// run again afterwards.
  void repeat(std::span<const std::string_view> values);
  /// Whether the first column of its last result has a character type.
  bool gave_text_first() const { return gave_text_first_; }
  std::int64_t changed_rows() const { return changed_rows_ > 0 ? changed_rows_ : 0; }

 private:
  /// The values of one parameter, side by side. The driver reads them as the statement runs.
  struct Parameter {
    std::string buffer;
    std::vector<SQLLEN> lengths;
    SQLINTEGER integer = 0;
  };

  void prepare();
  void bind(std::span<const sql::Value> values);
  void bind_texts(std::size_t index, std::span<const std::string_view> texts);
  void read_results(const sql::RowSink& sink, bool has_result);
  void check(SQLRETURN result) const { session_.check(result, statement_); }

  const Session& session_;
  std::string text_;
  std::vector<Parameter> parameters_;
  std::vector<SQLUSMALLINT> outcomes_;
  SQLLEN changed_rows_ = 0;
  bool prepared_ = false;
  bool gave_text_first_ = true;
  const Handle statement_;
};

}  // namespace covey::store::odbc
