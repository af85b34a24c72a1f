"""Agents on the jobs' databases that people really have: changed, in LATIN1, out of order, and behind PgBouncer."""

import contextlib
import os
import sqlite3
import subprocess
import unittest

from support.agents import ALL_ORDERS, COUNT_RUN, AgentTest
from support.postgres import PrivatePgBouncer, PrivatePostgres, query, shared_postgres
from support.waiting import wait_until


class OnPostgres(AgentTest):
    def setUp(self):
        super().setUp()
        self.database = shared_postgres().database()

    def test_a_statement_may_have_no_parameters(self):
        self.orders(5)
        self.sql("CREATE TABLE tally AS SELECT 0 AS n")
        self.agent(executeJob_sql=f"{COUNT_RUN}; UPDATE tally SET n = n + 1")
        self.assertEqual(self.run_pass(self.node("a"))["error"], "")
        self.assertEqual(self.sql("SELECT n FROM tally"), [["5"]])

    def test_the_key_column_may_change_its_type(self):
        self.orders(5)
        self.agent(executeJob_sql=COUNT_RUN)
        node = self.node("a")
        self.run_pass(node)
        self.sql("ALTER TABLE orders ALTER id TYPE bigint; INSERT INTO orders VALUES (3000000000)")
        self.assertEqual(self.run_pass(node)["error"], "")
        self.assertEqual(self.run_counts(), {1: 6})

    def test_text_in_a_latin1_database_is_converted_or_refused(self):
        self.database = shared_postgres().database("ENCODING 'LATIN1' TEMPLATE template0")
        self.sql("CREATE TABLE towns(name text PRIMARY KEY, copy text); INSERT INTO towns VALUES (E'K\\xf6ln')")
        self.agent(database=self.database, firstKey="", maxAttempts=1,
                   getJobs_sql="SELECT name, name FROM towns WHERE name > :last_key ORDER BY name LIMIT :limit",
                   executeJob_sql="UPDATE towns SET copy = :data || :sign WHERE name = :key")
        node = self.node("a", {"agent.work.parameter.sign": "\u00a7"})
        self.assertEqual(self.run_pass(node)["last_key"], "K\u00f6ln")
        self.assertEqual(self.sql("SELECT encode(convert_to(copy, 'LATIN1'), 'hex') FROM towns"), [["4bf66c6ea7"]])
        node.stop()
        node = self.node("a", {"agent.work.parameter.sign": "\u20ac"})
        self.assertEqual(self.run_pass(node)["failed"], 1)
        self.assertIn("LATIN1", self.command(node, "failed").stdout)
