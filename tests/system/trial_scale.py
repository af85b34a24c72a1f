"""Simulated groups of the largest size. `tools/test-long scale` runs it."""

from concurrent.futures import ThreadPoolExecutor

from support import SystemTest


class LargestGroup(SystemTest):
    def test_costs_stay_low_and_changes_take_few_views(self):
        def measure(transport):
            return self.covey_json("bench", "scale", "--transport", transport, timeout=3600)

        with ThreadPoolExecutor() as pool:
            results = list(pool.map(measure, ("udp", "tcp")))
        for figures in results:
            print(figures)
            with self.subTest(transport=figures["transport"]):
                self.assertEqual(figures["members"], 4096)
                self.assertLess(figures["large_frames"], 2 * figures["small_frames"])
                self.assertLess(figures["large_bytes"], 2 * figures["small_bytes"])
                self.assertLess(figures["join_seconds"], 10)
                self.assertLessEqual(figures["kill_views"], 3)
                self.assertLessEqual(figures["silence_views"], 3)
                self.assertEqual(figures["removed_at_loss"], 0)
