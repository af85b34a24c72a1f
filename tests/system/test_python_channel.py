"""The Python package's channels, with `covey member` and each other as peers."""

import concurrent.futures
import pickle
import queue
import threading

from support import PATIENCE, free_port, wait_until
from support.python import PythonTest, covey, next_of


def ignore(event):
    pass


class Messages(PythonTest):
    def test_views_and_messages_with_a_cpp_member(self):
        channel = self.join("A", metadata={"role": "cache"})
        peer = self.peer("B")
        view = next_of(channel, covey.View, lambda view: len(view) == 2)
        self.assertEqual((view.names, [member.name for member in view.joined]), (["A", "B"], ["B"]))
        self.assertEqual([each in view for each in (channel.member, "B", "C")], [True, True, False])
        self.assertEqual((view.members[0].metadata, view.members[1].endpoint[0]), ({"role": "cache"}, "127.0.0.1"))
        self.assertEqual(pickle.loads(pickle.dumps(view)), view)
        channel.multicast("to all", loopback=False)
        channel.send("B", "to yöu")
        peer.wait_for_message("to all", "A")
        peer.wait_for_message("to yöu", "A")
        peer.send("hello")
        self.assertEqual(next_of(channel, covey.Message), covey.Message(view.members[1], b"hello", multicast=True))
        peer.stop()
        self.assertEqual(next_of(channel, covey.View).departed, (covey.Departure(view.members[1], "left"),))
        with self.assertRaises(covey.NotMember):
            channel.send(view.members[1], "too late")
        self.assertGreater(channel.counters()["TCP.bytes_sent"], 0)

    def test_data_is_text_or_anything_with_bytes_and_nothing_else(self):
        channel = self.join("A")
        next_of(channel, covey.Elected)
        for data in ("é", b"\xff\0", bytearray(b"ab"), memoryview(b"abcd")[::2], b"", bytes(1 << 20)):
            channel.multicast(data)
        self.assertEqual([next_of(channel, covey.Message).data for _ in range(6)],
                         [b"\xc3\xa9", b"\xff\0", b"ab", b"ac", b"", bytes(1 << 20)])
        for data in (5, None, [1], {"a": 1}):
            self.assertRaisesRegex(TypeError, "str or bytes", channel.multicast, data)
        self.assertRaises(covey.TooLarge, channel.multicast, bytes((128 << 20) + 1))
        self.assertRaises(covey.Timeout, channel.receive, 0)

    def test_a_name_that_is_not_utf8_comes_back_as_it_was(self):
        name = b"caf\xe9".decode(errors="surrogateescape")
        first, second = self.join("A"), self.join(name, metadata={name: name})
        member = next_of(first, covey.View, lambda view: len(view) == 2).members[1]
        self.assertEqual((member.name, member.metadata), (name, {name: name}))
        first.send(name, "found")
        self.assertEqual(next_of(second, covey.Message).data, b"found")

    def test_mistakes_are_named(self):
        async def handler(message):
            pass
        self.assertRaisesRegex(covey.ConfigError, "NO_SUCH", covey.Channel, "NO_SUCH", cluster="test")
        self.assertRaisesRegex(TypeError, "plain function", covey.Channel, **self.options("A"), on_message=handler)
        for peer in (("x", 1), "127.0.0.1:1"):
            self.assertRaisesRegex(covey.ConfigError, "IP address", covey.Channel, **self.options("A"), peers=[peer])
        with covey.Channel(self.stack, cluster="test", on_message=ignore) as served:
            self.assertRaisesRegex(covey.Error, "handlers", next, served)
            self.assertRaisesRegex(covey.ConfigError, "no RAFT", covey.Coordination, served)
            self.assertRaises(covey.NotMember, served.send, None, "to a missing leader")
        self.assertRaises(covey.Closed, served.multicast, "after the end")
        lonely = covey.Channel(self.stack, cluster="test", join_only=True)
        self.assertRaisesRegex(covey.Error, "not connected", next, lonely)
        self.assertRaisesRegex(covey.NotMember, "not connected", lonely.multicast, "early")
        self.assertRaisesRegex(covey.Error, "no group", lonely.connect, 0.05)
        self.assertTrue(lonely.closed)

    def test_a_name_that_two_members_have_is_refused(self):
        self.join("twin")
        self.assertRaisesRegex(covey.ConfigError, "2 members", self.join("twin").send, "twin", "which?")

    def test_closing_ends_another_threads_iteration(self):
        channel = self.join("A")
        with concurrent.futures.ThreadPoolExecutor() as threads:
            events = threads.submit(list, channel)
            wait_until(events.running, "the reader")
            channel.close()
            self.assertIsInstance(events.result(PATIENCE), list)
        self.assertRaises(covey.Closed, channel.receive)

    def test_a_handlers_exception_is_reported_and_the_next_message_comes(self):
        seen = queue.Queue()

        def handle(message):
            if message.data == b"exit":
                raise SystemExit
            seen.put(int(message.data))
        channel = self.join("A", on_message=handle, on_error=lambda error: seen.put(type(error)))
        with self.assertLogs("covey", "ERROR") as logs:
            for text in ("one", "exit", "3"):
                channel.multicast(text)
            self.assertEqual([seen.get(timeout=PATIENCE) for _ in range(3)], [ValueError, SystemExit, 3])
        self.assertIn("Traceback", logs.output[0])

    def test_a_handler_may_close_its_channel(self):
        channel = self.join("A", on_message=lambda message: (channel.close(), done.set()))
        done = threading.Event()
        channel.multicast("stop")
        self.assertTrue(done.wait(PATIENCE))

    def test_forks_keep_their_messages_apart_and_close_with_the_channel(self):
        self.stack += ":FORK"
        first, second = self.join("A"), self.join("B")
        orders = first.fork("orders")
        with second.fork("orders", on_request=lambda request: request.data.upper()):
            next_of(orders, covey.View, lambda view: len(view) == 2)
            self.assertEqual(orders.request("B", "tea"), b"TEA")
        first.multicast("main")
        orders.multicast("fork")
        self.assertEqual([next_of(port, covey.Message).data for port in (orders, first)], [b"fork", b"main"])
        first.close()
        self.assertEqual(list(orders), [])

    def test_the_discovery_of_the_work_library_is_there(self):
        for layer, fault in (("JDBC_PING", "connection_url"), ("KUBE_PING(port_range=x)", "port_range"),
                             ("S3_PING", "bucket")):
            with self.assertRaisesRegex(covey.ConfigError, fault):
                self.join("A", stack=f"TCP(bind_addr=127.0.0.1):{layer}")

    def test_sites(self):
        port = free_port(2)
        self.write("bridge.xml", f'<config><TCP bind_addr="127.0.0.1" bind_port="{port}" port_range="1"/>'
                                 f'<TCPPING initial_hosts="127.0.0.1[{port}]" port_range="1"/></config>')
        sites = self.write("sites.xml", "<RelayConfiguration><sites>" + "".join(
            f'<site name="{name}"><bridges><bridge name="global" config="bridge.xml"/></bridges></site>'
            for name in ("lon", "nyc")) + "</sites></RelayConfiguration>")

        def stack(site):
            return f"TCP(bind_addr=127.0.0.1;bind_port={free_port()}):TCPPING:relay.RELAY2(site={site};config={sites})"
        peer = self.member("N", stack("nyc"))
        channel = self.join("L", stack=stack("lon"))
        next_of(channel, covey.Sites, lambda event: event.sites == ("lon", "nyc"))
        peer.wait_for_sites("lon", "nyc")
        peer.send("hello")
        sender = next_of(channel, covey.Message).sender
        self.assertEqual(str(sender), "N@nyc")
        channel.send(sender, "to you")
        channel.send(covey.SiteMaster("nyc"), "to your master")
        peer.wait_for_message("to you", "L@lon")
        peer.wait_for_message("to your master", "L@lon")
        channel.multicast("stays", this_site_only=True)
        channel.multicast("goes")
        peer.wait_for_message("goes", "L@lon")
        self.assertNotIn("stays", peer.messages("L@lon"))
        self.assertRaises(covey.NotMember, channel.take_site_offline, "sfo")
        channel.take_site_offline("nyc")
        next_of(channel, covey.Sites, lambda event: event.sites == ("lon",))
        self.assertEqual(channel.offline_sites(), ("nyc",))
        self.assertIn("covey_channel_view_members", channel.metrics())


class Pace(PythonTest):
    def fill(self, sender):
        """Multicasts until there is no room, and returns how many went and the error."""
        for count in range(100_000):
            try:
                sender.multicast(count.to_bytes(1000, "little"), timeout=0.5)
            except covey.Timeout as error:
                return count, error
        self.fail("100 MB were taken for a member that does not read")

    def test_unread_events_hold_up_the_sender_and_none_is_lost(self):
        idle, sender = self.join("A"), self.join("B", on_event=ignore)
        count, _ = self.fill(sender)
        for number in range(count):
            self.assertEqual(int.from_bytes(next_of(idle, covey.Message).data, "little"), number)
        sender.multicast("room again")
        self.assertEqual(next_of(idle, covey.Message).data, b"room again")

    def test_a_member_that_does_not_read_its_own_multicasts_is_told(self):
        self.assertIn("not being read", str(self.fill(self.join("A"))[1]))

    def test_a_reader_that_is_behind_can_send_and_ask(self):
        reader, echoes = self.join("A"), []
        sender = self.join("B", on_request=lambda request: "yes", on_message=lambda got: echoes.append(got.sender.name))
        count, _ = self.fill(sender)
        self.assertEqual(reader.request("B", "are you there?"), b"yes")
        for _ in range(count):
            reader.multicast(next_of(reader, covey.Message).data, loopback=False, timeout=PATIENCE)
        wait_until(lambda: echoes.count("A") == count, "every echo")


class Requests(PythonTest):
    def test_in_both_directions_and_to_the_group(self):
        first = self.join("A", on_request=lambda request: b"A:" + request.data)
        second = self.join("B")
        self.assertEqual(second.request("A", "ping"), b"A:ping")
        with concurrent.futures.ThreadPoolExecutor() as threads:
            asked = threads.submit(first.request_group, "who?")
            second.reply(next_of(second, covey.Message), "me")
            self.assertEqual(asked.result(PATIENCE), covey.Replies({first.member: b"A:who?", second.member: b"me"},
                                                                   (), ()))
        self.assertEqual(second.request_group("all", loopback=False).answers, {first.member: b"A:all"})
        self.assertRaises(covey.WouldDeadlock, second.request_group, "the reader asks itself")
        self.assertRaisesRegex(covey.ConfigError, "no request", second.reply, covey.Message(first.member, b""), "")

    def test_a_member_that_does_not_answer_is_named(self):
        channel = self.join("A", on_request=lambda request: "here")
        self.peer("B")
        self.assertRaisesRegex(TimeoutError, "request to B", channel.request, "B", "hello?", timeout=0.05)
        with self.assertRaisesRegex(covey.Timeout, "no answer from .*B") as caught:
            channel.request_group("hello?", timeout=0.05)
        self.assertIn("B", [member.name for member in caught.exception.replies.silent])
        self.assertEqual(channel.request_group("anyone?", wait="first").answers, {channel.member: b"here"})


class Leaders(PythonTest):
    def test_the_lead_moves_and_roles_show_in_views(self):
        first = self.join("A")
        self.assertEqual(next_of(first, covey.Elected).term, first.term)
        self.assertRaises(covey.NotMember, first.resign)
        second, observer = self.join("B"), self.join("C", observer=True)
        first.resign()
        next_of(first, covey.Deposed)
        next_of(second, covey.Elected)
        wait_until(lambda: observer.leader == second.member, "the new leader at the observer")
        first.set_eligible(False)
        first.set_metadata({"load": "7"})
        view = next_of(second, covey.View, lambda view: view.members[0].metadata)
        self.assertEqual([(member.eligible, member.observer) for member in view],
                         [(False, False), (True, False), (False, True)])

    def test_deposed_overtakes_unread_messages(self):
        channel = self.join("A")
        next_of(channel, covey.Elected)
        for text in "abc":
            channel.multicast(text)
        next_of(channel, covey.Message)
        channel.set_eligible(False)
        self.assertEqual(channel.receive(PATIENCE), covey.Deposed())
        self.assertEqual(next_of(channel, covey.Message).data, b"b")


class State(PythonTest):
    def setUp(self):
        super().setUp()
        self.stack += ":SEQUENCER:STATE_TRANSFER"

    def test_a_joiner_gets_the_state_and_exactly_the_multicasts_after_it(self):
        kept, copy = bytearray(), bytearray()
        provider = self.join("A", state=covey.State(get=lambda: kept, set=self.fail),
                             on_message=lambda message: kept.extend(message.data))
        text = b"".join(b"%d," % number for number in range(20_000))
        for start in range(0, 50_000, 5):
            provider.multicast(text[start:start + 5])
        joiner = self.join("B", state=covey.State(get=lambda: copy, set=copy.extend))
        for start in range(50_000, len(text), 5):
            provider.multicast(text[start:start + 5])
        joiner.await_state(PATIENCE)
        self.assertEqual(joiner.receive(0).names, ["A", "B"])
        while len(copy) < len(text):
            copy += next_of(joiner, covey.Message).data
        self.assertEqual(copy, text)

    def test_pieces_keep_their_bounds(self):
        pieces = []
        self.join("A", state=covey.State(get=lambda: iter(["one", "", b"two"]), set=self.fail), on_event=ignore)
        self.join("B", state=covey.State(get=list, on_piece=pieces.append), on_event=ignore).await_state(PATIENCE)
        self.assertEqual([(piece.data, piece.first, piece.last) for piece in pieces],
                         [(b"one", True, False), (b"two", False, False), (b"", False, True)])

    def test_a_state_that_cannot_be_taken_fails_the_channel(self):
        self.join("A", state=covey.State(get=lambda: "no number", set=self.fail), on_event=ignore)
        with self.assertLogs("covey") as logs:
            joiner = self.join("B", state=covey.State(get=list, set=int))
            self.assertRaises(covey.Failed, list, joiner)
        self.assertIn("ValueError", "".join(logs.output))
        self.assertRaises(covey.Failed, joiner.multicast, "still there?")

    def test_the_application_chooses_the_state_after_a_merge(self):
        states, lost = {"A": b"1", "B": b"2"}, []

        def found(name):
            state = covey.State(get=lambda: states[name], set=lambda data: states.update({name: data}),
                                on_lost=lambda: lost.append(name), summarize=lambda: states[name],
                                choose=lambda all: [one.summary for one in all].index(b"2"))
            stack = f"TCP(bind_addr=127.0.0.1;bind_port={free_port()}):TCPPING:STATE_TRANSFER"
            return self.join(name, stack=stack, join_only=False, state=state, on_event=ignore)
        first, second = found("A"), found("B")
        first.introduce(*second.member.endpoint)
        wait_until(lambda: states == {"A": b"2", "B": b"2"}, "the chosen state")
        self.assertEqual(lost, ["A"])
