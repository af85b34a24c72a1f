"""`covey member`, seen through its JSON events."""

from .processes import Process


class Member(Process):
    def _of_kind(self, kind):
        return [event for event in self.events() if event["event"] == kind]

    def views(self):
        """The names in each view so far, coordinator first."""
        return [event["members"] for event in self._of_kind("view")]

    def view(self):
        return ([[]] + self.views())[-1]

    def messages(self, sender=None):
        return [event["data"] for event in self._of_kind("message") if sender in (None, event["from"])]

    def sites(self):
        """The reachable sites, as each event so far gave them."""
        return [event["sites"] for event in self._of_kind("sites")]

    def wait_for_sites(self, *names):
        self.wait_until(lambda: self.sites()[-1:] == [sorted(names)], f"the sites {names}")

    def send(self, *lines):
        self.write("".join(f"{line}\n" for line in lines))

    def wait_for_view(self, *names):
        self.wait_until(lambda: sorted(self.view()) == sorted(names), f"a view of {names}")

    def wait_for_message(self, data, sender=None):
        self.wait_until(lambda: data in self.messages(sender), f"the message {data[:40]!r}")
