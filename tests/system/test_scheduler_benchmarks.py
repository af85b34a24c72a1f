"""The scheduler's benchmarks run, and report what they promise."""

from support import SystemTest
from support.postgres import query, shared_postgres


class SchedulerBenchmarksTest(SystemTest):
    def test_bench_scheduler_leaves_no_files(self):
        figures = self.covey_json("bench", "scheduler", "--instances", 20, "--nodes", 2, "--step-ms", 5)
        rates = [f"{store}{kind}_per_second" for store in ("memory", "durable")
                 for kind in ("", "_one_submitter", "_many_submitters")]
        for name in (*rates, "backlog_time_ratio", "percent_of_linear_2"):
            self.assertGreater(figures[name], 0)
        self.assertEqual(list(self.folder.glob("covey-bench-*")), [])

    def test_bench_scheduler_completes_what_it_counts_on_postgresql(self):
        url = shared_postgres().database()
        self.covey_json("bench", "scheduler", "--store", url, "--instances", 100, "--nodes", 2, "--submitters", 3)
        self.assertEqual(query(url, "SELECT DISTINCT state FROM covey_instances"), [["4"]])
        self.assertEqual(query(url, "SELECT count(*) FROM covey_history WHERE step = 'third'"), [["12"]])
        self.assertEqual(query(url, "SELECT count(DISTINCT node) FROM covey_history WHERE step = 'wait'"), [["3"]])
        self.assertEqual(query(url, "SELECT name FROM covey_leases WHERE holder <> ''"), [])

    def test_bench_order_and_search_report_their_figures(self):
        figures = self.covey_json("bench", "order", "--instances", 50, "--keys", 5, "--rounds", 1)
        self.assertGreater(min(figures["ordered_percent"], figures["limited_percent"]), 0)
        figures = self.covey_json("bench", "search", "--instances", 2000)
        self.assertEqual([figures[name]["total"] for name in ("everything", "attribute_of_many", "label")],
                         [2000, 100, 1])

    def test_the_simulation_shows_that_a_threshold_of_100_moves_nothing(self):
        result = self.covey_json("bench", "tuning", "--nodes", 3, "--max-nodes", 2, "--seconds", 3)
        depth = {row["threshold"]: row for row in result["thresholds"] if row["method"] == "depth"}
        self.assertEqual(depth[100]["moves_per_process"], 0)
        self.assertLess(depth[10]["mean_wait_ms"], depth[100]["mean_wait_ms"])
        self.assertEqual([row["nodes"] for row in result["sizes"]], [1, 2])
