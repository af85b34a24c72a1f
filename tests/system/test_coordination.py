"""`covey lock`, `counter`, `map`, `voters` and `raft-log`, and the examples that use RAFT."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from support import COVEY, SystemTest, free_port, wait_until
from support.side_by_side import SideBySide

# Prints its token and the ids of its processes, one of which has left its session, and then waits.
SLEEPER = ["sh", "-c", 'setsid sleep 600 & echo "$COVEY_FENCE $$ $!"; wait']


def load_tests(loader, tests, pattern):
    return SideBySide(test for suite in tests for test in suite)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


class Voters(SystemTest):
    def setUp(self):
        super().setUp()
        self.port = free_port(8)
        self.logs = self.folder / "logs"

    def stack(self, members="A,B,C", attributes=""):
        return (f"TCP(bind_addr=127.0.0.1;bind_port={self.port};port_range=7):TCPPING(initial_hosts="
                f"127.0.0.1[{self.port}];port_range=7):FD_SOCK:"
                f"RAFT(members={members};log_dir={self.logs};{attributes})")

    def voters(self, names="ABC"):
        members = [self.member(name, self.stack(",".join(names))) for name in names]
        self.wait_for_group(*members)
        self.wait_for_voters(*names)
        return members

    def words(self, command, *arguments):
        return [command, "--stack", self.stack(), "--cluster", "test", *arguments]

    def ask(self, *arguments, **options):
        return self.covey(*self.words(*arguments), **options)

    def wait_for_voters(self, *names):
        def whole():
            lines = [line.split(" ", 1) for line in self.ask("voters", "list").stdout.splitlines()]
            return [name for name, state in lines if state in ("leader", "follower")] == list(names)
        wait_until(whole, f"the voters {names}")


class Locks(Voters):
    def hold(self, *options):
        holder = self.start(*self.words("lock", *options, "printer", "--", *SLEEPER))
        token, *pids = map(int, holder.wait_until(holder.lines, "the command's start")[0].split())
        return holder, token, pids

    def take_over(self, token, pids):
        """The next holder finds none of those processes, and has a higher token."""
        check = f"import os; print(os.environ['COVEY_FENCE'], [os.path.exists(f'/proc/{{p}}/cwd') for p in {pids}])"
        fence, found = self.ask("lock", "printer", "--", sys.executable, "-c", check).stdout.split(" ", 1)
        self.assertEqual(found.strip(), "[False, False]")
        self.assertGreater(int(fence), token)

    def test_the_command_gets_its_arguments_and_input_and_gives_its_status(self):
        self.voters("A")
        done = self.ask("lock", "printer", "--", "sh", "-c", 'cat; printf "<%s>" "$@"; exit 7', "sh",
                        "", "[a,b]", "--help", "--", status=7, input="text")
        self.assertEqual(done.stdout, "text<><[a,b]><--help><-->")
        self.assertIn("cannot run no-such", self.ask("lock", "printer", "--", "no-such", status=127).stderr)
        self.ask("lock", "printer", "--", "sh", "-c", "kill -9 $$", status=137)
        self.assertIn("name a command", self.ask("lock", "printer", status=2).stderr)
        self.assertIn("needs a unit", self.ask("lock", "--lease", 5, "printer", "--", "true", status=2).stderr)

    def test_a_held_lock_is_refused_after_the_wait_and_handed_on_at_sigterm(self):
        self.voters("A")
        holder, token, pids = self.hold("--lease", "1h")
        for wait in (0, "200ms"):
            refused = self.ask("lock", "--wait", wait, "printer", "--", "echo", "ran", status=1)
            self.assertEqual((refused.stdout, "another member holds" in refused.stderr), ("", True))
        self.assertEqual(holder.stop(), 128 + signal.SIGTERM)
        self.take_over(token, pids)

    def test_the_command_is_killed_when_covey_lock_is(self):
        self.voters("A")
        holder, token, pids = self.hold("--lease", "3s")
        holder.kill()
        self.take_over(token, pids)

    def test_the_command_is_killed_when_covey_lock_is_frozen(self):
        self.voters("A")
        holder, token, pids = self.hold("--lease", "5s")
        holder.freeze()
        self.take_over(token, pids)
        holder.thaw()
        self.assertEqual(holder.wait(), 1)
        self.assertIn("was lost, so the command was killed", holder.log())

    def test_the_command_is_killed_when_its_guard_is(self):
        self.voters("A")
        holder, token, pids = self.hold("--lease", "1h")
        os.kill(int(Path(f"/proc/{pids[0]}/stat").read_text().rsplit(")", 1)[1].split()[1]), signal.SIGKILL)
        self.assertEqual(holder.wait(), 1)
        self.take_over(token, pids)

    def test_the_command_is_killed_when_the_voters_are_gone(self):
        [voter] = self.voters("A")
        holder, _, pids = self.hold("--lease", "3s")
        voter.kill()
        self.assertEqual(holder.wait(), 1)
        self.assertFalse(any(map(alive, pids)))

    def test_an_interrupt_is_left_to_the_command(self):
        self.voters("A")
        script = "trap 'sleep 0.2; echo cleaned; exit 5' INT; echo ready; while :; do sleep 0.1; done"
        words = self.words("lock", "printer", "--", "sh", "-c", script)
        for from_terminal in (True, False):
            terminal, device = pty.openpty()
            self.addCleanup(os.close, terminal)
            holder = subprocess.Popen(["setsid", "--ctty", COVEY, *words], stdin=device, stdout=subprocess.PIPE)
            self.addCleanup(holder.kill)
            os.close(device)
            self.assertEqual(holder.stdout.readline(), b"ready\n")
            os.write(terminal, b"\x03") if from_terminal else holder.send_signal(signal.SIGINT)
            self.assertEqual((holder.communicate(timeout=60)[0], holder.returncode), (b"cleaned\n", 5))

    def test_only_the_commands_processes_are_killed(self):
        [voter] = self.voters("A")
        words = self.words("lock", "--lease", "3s", "printer", "--", *SLEEPER)
        holder = self.start("-c", 'sleep 600 & echo $!; exec "$@"', "sh", COVEY, *words, program="sh")
        other = int(holder.wait_until(lambda: len(holder.lines()) == 2 and holder.lines(), "the command's start")[0])
        self.addCleanup(os.kill, other, signal.SIGKILL)
        voter.kill()
        self.assertEqual((holder.wait(), alive(other)), (1, True))

    def test_tokens_rise_even_if_every_log_is_lost(self):
        [voter] = self.voters("A")
        token = int(self.ask("lock", "x", "--", "printenv", "COVEY_FENCE").stdout)
        voter.kill()
        shutil.rmtree(self.logs)
        self.voters("A")[0].wait_for_log(f"somewhere other than in {self.logs}")
        self.assertGreater(int(self.ask("lock", "x", "--", "printenv", "COVEY_FENCE").stdout), token)

    def test_the_lock_covers_what_the_command_leaves_running(self):
        self.voters("A")
        os.mkfifo(self.folder / "gate")
        holder = self.start(*self.words("lock", "--lease", "1h", "printer", "--", "sh", "-c", "cat gate &"))
        holder.wait_for_log("until the command's background processes end")
        self.ask("lock", "--wait", 0, "printer", "--", "true", status=1)
        (self.folder / "gate").write_text("")
        self.assertEqual(holder.wait(), 0)


class Data(Voters):
    def test_counters(self):
        self.voters("A")
        for words, printed in (("get n", 0), ("add n 5", 5), ("add n -7", -2), ("cas n -2 9", 9), ("add n +1", 10)):
            self.assertEqual(self.ask("counter", *words.split()).stdout, f"{printed}\n")
        self.ask("counter", "cas", "n", 1, 2, status=1)
        self.assertIn("overflow", self.ask("counter", "add", "n", 2**63 - 1, status=1).stderr)
        for words in ("add n", "add n 1.5", "get n 1", "clear n"):
            self.ask("counter", *words.split(), status=2)

    def test_the_map(self):
        self.voters("A")
        watch = self.start(*self.words("map", "watch", "a/"))
        watch.wait_until(watch.lines, "the first listing")
        self.assertEqual(self.ask("map", "get", "a/k", status=1).stdout, "")
        values = ["[1,2]", "{}", "two\nlines é", "-5", "--flag"]
        for value in values:
            self.ask("map", "put", "--", "a/k", value)
            self.assertEqual(self.ask("map", "get", "a/k").stdout, value + "\n")
        for words, status in (("create b 1", 0), ("create b 2", 1), ("cas b 2 3", 1), ("cas b 1 3", 0),
                              ("cas c 1 3", 1), ("remove a/k", 0), ("remove a/k", 1)):
            self.ask("map", *words.split(), status=status)
        self.assertEqual(json.loads(self.ask("map", "list").stdout), {"key": "b", "value": "3"})
        watch.wait_until(lambda: watch.events()[-1]["event"] == "remove", "the removal")
        self.assertEqual([event["value"] for event in watch.events()[1:]], [*values, None])
        self.assertEqual(watch.stop(), 0)
        self.ask("map", "put", "b", os.fsdecode(b"\xff"))
        self.assertEqual(json.loads(self.ask("map", "list").stdout), {"key": "b", "value_base64": "/w=="})

    def test_mistakes_are_named(self):
        self.assertIn("has no RAFT", self.covey("counter", "--stack", "TCP(bind_addr=127.0.0.1):COUNTER", "get", "n",
                                                status=2).stderr)
        self.assertIn("no group", self.ask("counter", "--timeout", "300ms", "get", "n", status=1).stderr)
        self.member("A", self.stack()).wait_for_view("A")
        self.assertIn("waits for B, C", self.ask("counter", "--timeout", "3s", "get", "n", status=1).stderr)
        self.assertIn("waits for B, C", self.ask("lock", "--timeout", "3s", "x", "--", "true", status=1).stderr)
        self.assertIn("raft_id is b", self.covey("member", "--name", "B", "--stack",
                                                 self.stack(attributes="raft_id=b"), status=2).stderr)
        self.assertIn("in use by another", self.ask("counter", "--name", "A", "get", "n", status=1).stderr)


class Logs(Voters):
    def refusal(self, name, cluster="test"):
        member = self.member(name, self.stack(), cluster=cluster)
        self.assertNotEqual(member.wait(), 0)
        return member.log()

    def test_a_damaged_log_is_refused_and_an_emptied_one_is_refilled(self):
        members = self.voters()
        self.assertEqual((self.logs / "C.raft").stat().st_mode & 0o777, 0o700)
        self.ask("counter", "add", "n", 3)
        members[2].kill()
        self.assertIn("in the cluster test", self.refusal("C", cluster="renamed"))
        file = self.logs / "C.raft/log"
        os.truncate(file, file.stat().st_size // 2)
        self.assertIn("is damaged", self.refusal("C"))
        shutil.rmtree(file.parent)
        self.member("C", self.stack()).wait_for_log("is not the one with which C has voted")
        self.wait_for_voters(*"ABC")
        members[0].kill()
        self.assertEqual(self.ask("counter", "get", "n").stdout, "3\n")

    def test_copies_are_refused_until_accepted_and_one_log_can_be_recovered(self):
        members = self.voters()
        self.ask("counter", "add", "n", 3)
        for member in members:
            member.kill()
        shutil.copytree(self.logs, self.folder / "moved")
        self.logs = self.folder / "moved"
        if "is a copy" in self.covey("raft-log", "show", self.logs / "A.raft").stdout:  # If files have a birth time.
            self.assertIn("is a copy", self.refusal("A"))
        for name in "ABC":
            self.covey("raft-log", "accept", self.logs / f"{name}.raft")
        members = self.voters()
        token = int(self.ask("lock", "x", "--", "printenv", "COVEY_FENCE").stdout)
        members[2].kill()
        self.assertEqual(self.ask("counter", "add", "n", 1).stdout, "4\n")
        for member in members:
            member.kill()
        for name in "BC":
            shutil.rmtree(self.logs / f"{name}.raft")
        self.covey("raft-log", "recover", self.logs / "A.raft")
        self.voters()
        self.assertEqual(self.ask("counter", "get", "n").stdout, "4\n")
        self.assertGreater(int(self.ask("lock", "x", "--", "printenv", "COVEY_FENCE").stdout), token + 10**9)

    def test_a_voter_that_restarts_as_a_client_is_reported(self):
        members = self.voters()
        members[2].kill()
        self.member("C", self.stack("A,B,D"))
        wait_until(lambda: any("the voter C is missing" in member.log() for member in members), "the report")

    def test_voters_are_added_and_removed(self):
        [first] = self.voters("A")
        self.ask("counter", "add", "n", 3)
        self.member("B", self.stack("A,B")).wait_for_log("covey voters add B")
        self.assertEqual(self.ask("voters", "add", "B").stdout, "A leader\nB follower\n")
        self.assertIn("Z is no voter", self.ask("voters", "remove", "Z", status=1).stderr)
        self.assertEqual(self.ask("voters", "remove", "A").stdout, "B leader\n")
        first.kill()
        self.assertEqual(self.ask("counter", "get", "n").stdout, "3\n")


class Programs(Voters):
    def example(self, program, name, members="A,B"):
        return self.start(name, self.stack(members), name=name, program=Path(COVEY).with_name(f"example_{program}"))

    def expect(self, process, line):
        process.wait_until(lambda: any(each.startswith(line) for each in process.lines()), repr(line))

    def test_the_lock_example(self):
        both = [self.example("lock", name) for name in "AB"]
        for example in both:
            self.expect(example, "turn")
        turns = [line.split()[1] for example in both for line in example.lines() if line.startswith("turn")]
        self.assertEqual(len(turns), len(set(turns)))

    def test_the_settings_example(self):
        first, second = (self.example("shared_settings", name) for name in "AB")
        first.write("colour blue\n")
        self.expect(second, "settings/colour = blue")
        wait_until(lambda: any("elected" in line for line in first.lines() + second.lines()), "a manager")

    def test_the_state_machine_example(self):
        example = self.example("state_machine", "A", members="A")
        example.write("push one\npush two\npop\n")
        self.expect(example, "popped one")
        example.kill()
        example = self.example("state_machine", "A", members="A")
        example.write("size\npop\n")
        self.expect(example, "popped two")
        self.assertEqual(example.lines()[0], "1 items")

    def test_the_c_example(self):
        example = self.example("plain_c_lock", "A", members="A")
        self.assertEqual(example.wait(), 0)
        self.assertRegex(example.lines()[0], r"order 1, under token \d+")

    def test_the_benchmark_gives_every_figure(self):
        figures = self.covey_json("bench", "coordination", "--runs", 1, "--seconds", 0.2, "--clients", 4,
                                  env={"TMPDIR": str(self.folder)})["covey"]
        self.assertTrue(all(figures[key] > 0 for key in ("lock_and_unlock_ms", "failover_ms")), figures)
        self.assertIn("writes_per_second", figures)
