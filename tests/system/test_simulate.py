"""`covey simulate`."""

from support import SystemTest


class SimulateCommand(SystemTest):
    def test_a_stack_in_use_is_kept_away_from_its_real_group(self):
        shared = self.folder / "members"
        done = self.covey("simulate", "--seeds", 2, "--stack", "TCP:FILE_PING(location=${shared})",
                          "-D", f"shared={shared}")
        self.assertIn("2 of 2 seeds", done.stdout)
        self.assertEqual(done.stderr.count("FILE_PING is replaced"), 1)
        self.assertFalse(shared.exists())

    def test_nodes_are_simulated_without_a_stack(self):
        self.assertIn("3 of 3 seeds", self.covey("simulate", "--work", "--seeds", 3).stdout)
        self.assertIn("runs no stack", self.covey("simulate", "--work", "--stack", "UDP", status=2).stderr)

    def test_a_failure_prints_how_to_replay_it(self):
        done = self.covey("simulate", "--seeds", 1, "--members", 3, "--stack", "UDP:PING:DISCARD(up=${share})",
                          "-D", "share=1", status=1)
        self.assertIn("covey simulate --seed 1 --seeds 1 --trace --members 3 "
                      "--stack 'UDP:PING:DISCARD(up=${share})' -D 'share=1'", done.stdout)
