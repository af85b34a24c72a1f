"""Pushing a state to another site, between sidecars and Python."""

import asyncio
import json
import threading

from support import PATIENCE, free_port, wait_until
from support.python import PythonTest, covey


class Numbers:
    """A state that lists the multicasts."""

    def __init__(self, *initial):
        self.items = list(initial)
        self.state = covey.State(get=lambda: json.dumps(self.items), set=self.replace)

    def replace(self, data):
        self.items = json.loads(data)

    def add(self, message):
        self.items.append(int(message.data))


class StatePush(PythonTest):
    def setUp(self):
        super().setUp()
        port = free_port(2)
        self.write("bridge.xml", f'<config><TCP bind_addr="127.0.0.1" bind_port="{port}" port_range="1"/>'
                                 f'<TCPPING initial_hosts="127.0.0.1[{port}]" port_range="1"/></config>')
        self.sites = self.write("sites.xml", "<RelayConfiguration><sites>" + "".join(
            f'<site name="{name}"><bridges><bridge name="global" config="bridge.xml"/></bridges></site>'
            for name in ("lon", "nyc")) + "</sites></RelayConfiguration>")
        self.ports = {"lon": free_port(2), "nyc": free_port(2)}

    def stack_at(self, site):
        port = self.ports[site]
        return (f"TCP(bind_addr=127.0.0.1;bind_port={port};port_range=1):"
                f"TCPPING(initial_hosts=127.0.0.1[{port}];port_range=1):FD_ALL(timeout=60s):STATE_TRANSFER:"
                f"relay.RELAY2(site={site};config={self.sites})")

    def keeper(self, site, numbers, **options):
        channel = self.enterContext(covey.Channel(self.stack_at(site), cluster=site, linger=0.2, state=numbers.state,
                                                  on_message=numbers.add, **options))
        channel.await_state(PATIENCE)
        return channel

    def sidecar(self, name, site):
        member = self.member(name, self.stack_at(site), "--commands", "--state", cluster=site)
        self.event(member, "state_ready")
        return member

    def event(self, member, kind, /, **fields):
        wanted = {"event": kind, **fields}.items()
        return member.wait_until(lambda: [each for each in member.events() if wanted <= each.items()], str(wanted))[0]

    def test_a_site_that_was_offline_gets_the_state_and_exactly_the_later_multicasts(self):
        far = self.sidecar("N", "nyc")
        master = self.member("L", self.stack_at("lon"), cluster="lon")
        master.wait_for_sites("lon", "nyc")
        numbers = Numbers()
        own = self.keeper("lon", numbers, join_only=True)
        own.take_site_offline("nyc")
        self.assertRaisesRegex(covey.Error, "offline", own.push_state, "nyc")
        stop = threading.Event()
        sent = []

        def count():
            while not stop.wait(0.001):
                own.multicast(str(len(sent)))
                sent.append(len(sent))
        counter = threading.Thread(target=count)
        counter.start()
        self.addCleanup(counter.join)
        self.addCleanup(stop.set)
        wait_until(lambda: len(sent) > 50, "multicasts that nyc misses")
        own.bring_site_online("nyc")
        own.push_state("nyc", PATIENCE)
        pushed = len(sent)
        wait_until(lambda: len(sent) > pushed + 50, "multicasts after the push")
        stop.set()
        counter.join()

        self.event(far, "message", data=str(sent[-1]))
        self.event(far, "state_lost")
        events = far.events()
        state = self.event(far, "state", first=True)
        later = [int(each["data"]) for each in events[events.index(state):] if each["event"] == "message"]
        self.assertEqual(json.loads(state["data"]) + later, sent)

    def test_a_member_can_use_the_sites_as_soon_as_it_has_connected(self):
        far = self.member("N", self.stack_at("nyc"), cluster="nyc")
        master = self.member("L", self.stack_at("lon"), cluster="lon")
        master.wait_for_sites("lon", "nyc")

        def newcomer():
            return covey.Channel(self.stack_at("lon"), cluster="lon", name="P", join_only=True)
        with newcomer() as channel:
            channel.send(covey.SiteMaster("nyc"), "first")
            far.wait_for_message("first", "P@lon")
        for _ in range(2):
            with newcomer() as channel:
                channel.take_site_offline("nyc")
            master.wait_for_sites("lon")
            with newcomer() as channel:
                self.assertEqual(channel.offline_sites(), ("nyc",))
                channel.bring_site_online("nyc")
            master.wait_for_sites("lon", "nyc")

    def test_a_push_that_a_leave_cuts_short_is_reported(self):
        own = self.sidecar("L", "lon")
        own.write('{"op":"push_state","site":"nyc","id":1}\n{"op":"leave"}\n')
        self.assertEqual(own.wait(), 0)
        self.event(own, "error", id=1, status="closed")

    def test_a_sidecar_pushes_to_every_member(self):
        copies = [Numbers(1), Numbers()]
        for numbers in copies:
            self.keeper("nyc", numbers, join_only=numbers is copies[1])
        own = self.sidecar("L", "lon")
        own.wait_for_sites("lon", "nyc")
        own.write('{"op":"push_state","site":"sfo","id":1}\n{"op":"push_state","site":"nyc","id":2}\n'
                  '{"op":"push_state","site":"nyc","id":3}\n')
        self.assertIn("no other site", self.event(own, "error", id=1, status="invalid")["text"])
        own.write(json.dumps({"op": "state", "id": self.event(own, "state_wanted")["id"], "data": "[7, 8]"}) + "\n")
        self.assertIn("already pushing", self.event(own, "error", id=3, status="failed")["text"])
        self.event(own, "state_pushed", id=2, site="nyc")
        self.assertEqual([numbers.items for numbers in copies], [[7, 8]] * 2)

    def test_asyncio_pushes_while_another_task_reads(self):
        far = Numbers(1)
        self.keeper("nyc", far)

        async def push():
            async with covey.aio.Channel(self.stack_at("lon"), cluster="lon", state=Numbers(2).state) as own:
                async for event in own:
                    if isinstance(event, covey.Sites) and "nyc" in event.sites:
                        break
                with self.assertRaises(covey.WouldDeadlock):
                    await own.push_state("nyc")

                async def read():
                    async for _ in own:
                        pass
                reader = asyncio.create_task(read())
                await own.push_state("nyc", PATIENCE)
                reader.cancel()
        asyncio.run(asyncio.wait_for(push(), PATIENCE))
        self.assertEqual(far.items, [2])
