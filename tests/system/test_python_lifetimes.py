"""Ctrl-C, exit, garbage collection and forks, in Python programs of their own."""

import gc
import signal
import threading

from support import wait_until
from support.python import PythonTest, covey
from support.side_by_side import SideBySide


def load_tests(loader, tests, pattern):
    return SideBySide(test for suite in tests for test in suite)


class Lifetimes(PythonTest):
    def check_ends_quietly(self, process):
        self.assertEqual(process.wait(), 0)
        self.assertNotIn("Traceback", process.log())

    def test_ctrl_c_ends_every_wait_and_other_threads_run_meanwhile(self):
        self.add_raft()
        voter = self.peer("A")
        program = self.script(f"""
            import signal

            def interrupted(name, wait):
                try:
                    # The timer's thread needs the GIL.
                    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                    wait()
                except KeyboardInterrupt:
                    return print(name)
                sys.exit(name + " did not wait")

            def flood():
                while True:
                    channel.multicast(bytes(100_000), timeout=None, loopback=False)

            channel = covey.Channel(STACK, cluster="test", join_only=True, linger=600)
            channel.connect()
            group = covey.Coordination(channel, None)
            interrupted("iterate", lambda: list(channel))
            interrupted("request", lambda: channel.request("A", "", timeout=None))
            interrupted("request_group", lambda: channel.request_group("", timeout=None, loopback=False))
            with group.lock("printer", lease=600) as lock:
                interrupted("lock", lambda: group.lock("printer", lease=600))
                interrupted("await_loss", lock.await_loss)
            group.lock("printer").unlock()
            lonely = covey.Channel("SHARED_LOOPBACK", cluster="none", join_only=True)
            interrupted("connect", lambda: lonely.connect(None))
            settings = {self.node_settings({"process.slow.steps": "sleep"})}
            running = threading.Event()
            node = covey.Node(settings, steps={{"sleep": lambda step: (running.set(), time.sleep(600))}})
            node.start()
            number = node.submit("slow", "")
            running.wait()
            interrupted("wait", lambda: node.wait(number))
            interrupted("wait_stopped", node.wait_stopped)
            interrupted("stop", node.stop)
            os.kill({voter.pid}, signal.SIGSTOP)
            interrupted("put", lambda: group.put("key", "value"))
            interrupted("multicast", flood)
            interrupted("close", channel.close)
            os.kill({voter.pid}, signal.SIGKILL)
        """)
        self.check_ends_quietly(program)
        self.assertEqual(len(program.lines()), 12)

    def test_ctrl_c_ends_an_asyncio_program(self):
        peer = self.peer("A")
        program = self.script("""
            import asyncio

            async def main():
                async with covey.aio.Channel(STACK, cluster="test", join_only=True) as channel:
                    await asyncio.gather(channel.request("A", "hello?", timeout=None), asyncio.Future())
            asyncio.run(main())
        """)
        peer.wait_for_message("hello?")
        program.signal(signal.SIGINT)
        self.assertEqual(program.wait(), -signal.SIGINT)
        peer.wait_for_view("A")

    def test_exit_leaves_the_group_and_frees_locks_while_threads_are_busy(self):
        self.add_raft()
        channel = self.join("A", on_event=lambda event: None)
        program = self.script("""
            def quietly(work):
                def run():
                    while True:
                        try:
                            work()
                        except covey.Error:
                            pass
                threading.Thread(target=run, daemon=True).start()

            channel = covey.Channel(STACK, cluster="test", name="B", join_only=True, on_message=lambda got: print("."))
            channel.connect()
            group = covey.Coordination(channel)
            lock = group.lock("printer", lease=3600)
            quietly(lambda: channel.multicast(bytes(1000)))
            quietly(lambda: channel.request("A", "", timeout=None))
            quietly(lambda: group.lock("printer"))
            unread = covey.Channel("SHARED_LOOPBACK", cluster="unread", linger=0)
            unread.connect()
            for _ in range(20):
                unread.multicast(bytes(100_000))
            channel.multicast("goodbye")
        """)
        self.check_ends_quietly(program)
        wait_until(lambda: len(channel.view) == 1, "a view of one")
        self.assertEqual([gone.reason for gone in channel.view.departed], ["left"])
        self.assertIsNone(covey.Coordination(channel).holder("printer"))

    def test_exit_does_not_wait_for_a_stuck_step_or_charge_it_with_a_failure(self):
        settings = self.node_settings({"store.url": f"sqlite:{self.folder}/db", "process.slow.steps": "sleep"})
        self.check_ends_quietly(self.script(f"""
            running = threading.Event()
            node = covey.Node({settings}, steps={{"sleep": lambda step: (running.set(), time.sleep(600))}})
            node.start()
            node.submit("slow", "")
            running.wait()
        """))
        with covey.Node(settings, steps={"sleep": lambda step: None}) as node:
            self.assertEqual(node.wait(next(node.instances()).id).state, "interrupted")

    def test_a_channel_that_is_collected_in_another_thread_leaves(self):
        peer = self.peer("A")
        cycle = [covey.Channel(**self.options("B"), on_request=lambda request: "")]
        cycle.append(cycle)
        cycle[0].connect()
        peer.wait_for_view("A", "B")
        del cycle
        threading.Thread(target=gc.collect).start()
        peer.wait_for_view("A")

    def test_a_forked_child_is_refused_and_leaves_the_parents_channel_alone(self):
        self.add_raft()
        program = self.script("""
            with covey.Channel(STACK, cluster="test", name="A") as channel:
                with covey.Coordination(channel).lock("printer") as lock:
                    channel.multicast("for the parent")
                    if os.fork() == 0:
                        for use in (channel.receive, lambda: channel.multicast(""), lambda: lock.held,
                                    lambda: covey.Channel(STACK, cluster="test")):
                            try:
                                use()
                            except covey.Error as error:
                                print("fork" in str(error))
                        sys.exit()
                    print(os.wait()[1], lock.held)
                print(next(event.data for event in channel if isinstance(event, covey.Message)))
        """)
        self.check_ends_quietly(program)
        self.assertEqual(program.lines(), ["True"] * 4 + ["0 True", "b'for the parent'"])

    def test_multiprocessing_children_open_their_own_channels(self):
        peer = self.peer("A")
        program = self.script("""
            import multiprocessing

            def greet(text):
                with covey.Channel(STACK, cluster="test", join_only=True) as channel:
                    channel.multicast(text)

            def in_child(method):
                child = multiprocessing.get_context(method).Process(target=greet, args=[method])
                child.start()
                child.join()

            if __name__ == "__main__":
                greet("parent")
                in_child("fork")
                with covey.Channel(STACK, cluster="test", join_only=True):
                    in_child("spawn")
        """)
        self.check_ends_quietly(program)
        peer.wait_for_message("spawn")
        self.assertEqual(peer.messages(), ["parent", "fork", "spawn"])
