"""Virtual synchrony among real processes."""

from support import SystemTest, free_port


def by_view(member):
    """The multicasts that the member delivered in each of its views."""
    views = {}
    for event in member.events():
        if event["event"] == "view":
            current = views[event["id"]] = []
        elif event["event"] == "message":
            current.append((event["from"], event["data"], event["sent_in"]))
    return views


class Flush(SystemTest):
    def test_survivors_have_the_same_multicasts_of_senders_that_are_killed(self):
        port = free_port(3)

        def start(name, loss, patience="30s"):
            return self.member(name, f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=2):DISCARD(up={loss}):"
                                     f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=2):FD_SOCK:"
                                     f"FD_ALL(timeout=60s):GMS(join_timeout={patience}):pbcast.FLUSH(timeout=0)")

        steady = start("steady", 0, "10ms")
        self.wait_for_group(steady)
        lossy = start("lossy", 0.2)
        for name in ("first", "second"):
            sender = start(name, 0)
            self.wait_for_group(steady, lossy, sender)
            sender.send(*(f"{number:0500}" for number in range(2000)))
            steady.wait_until(lambda: steady.messages(name), "a multicast")
            sender.kill()
            self.wait_for_group(steady, lossy)
            self.assertEqual(lossy.messages(name), steady.messages(name))
            views = [event for event in lossy.events() if event["event"] == "view"]
            self.assertEqual(views[-1]["transitional"], lossy.view())
        for view, multicasts in by_view(lossy).items():
            self.assertEqual(multicasts, by_view(steady)[view])
            self.assertLessEqual({sent_in for _, _, sent_in in multicasts}, {view})
