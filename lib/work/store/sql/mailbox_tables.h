#pragma once

#include "store/plan.h"
#include "store/sql/connection.h"

// The tables of kept signals, of sleepers by key, and of named locks.
namespace covey::store::tables {

/// Reads what is wanted, and keeps other transactions from all mailboxes until this one ends. A
/// signal and a sleeper that arrive together can then not miss each other. Call it before any
/// instance is locked.
Mailboxes lock_mailboxes(sql::Connection& db, const MailboxesWanted& wanted);
void write_mailboxes(sql::Connection& db, const Plan& plan);
std::vector<KeptSignal> list_signals(sql::Connection& db, const Page& page);

void erase_signals_to(sql::Connection& db, const std::vector<InstanceId>& addressees);
/// Spares those whose addressee exists. Returns how many it has erased.
std::size_t erase_old_signals(sql::Connection& db, WallTime before, std::size_t limit);
void erase_expired_locks(sql::Connection& db, WallTime before);

}  // namespace covey::store::tables
