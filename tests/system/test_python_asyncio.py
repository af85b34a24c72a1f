"""covey.aio"""

import asyncio
import functools

from support import PATIENCE
from support.python import PythonTest, covey


def on_loop(test):
    return functools.wraps(test)(lambda self: asyncio.run(asyncio.wait_for(test(self), PATIENCE)))


async def next_of(stream, kind):
    async for event in stream:
        if isinstance(event, kind):
            return event


async def cancel(task):
    task.cancel()
    await asyncio.wait([task])


class Asyncio(PythonTest):
    def channel(self, name, **options):
        return covey.aio.Channel(**self.options(name, **options))

    @on_loop
    async def test_many_requests_at_once_and_a_cpp_member(self):
        async def echo(channel):
            async for event in channel:
                if isinstance(event, covey.Message) and event.reply_to:
                    await channel.reply(event, event.data)
        peer = self.peer("C")
        async with self.channel("A") as first, self.channel("B") as second:
            server = asyncio.create_task(echo(first))
            texts = [b"%d" % number for number in range(1500)]
            self.assertEqual(await asyncio.gather(*(second.request("A", text) for text in texts)), texts)
            self.assertEqual((await second.request_group("x", wait="first")).answers, {first.member: b"x"})
            await second.send("C", "hello")
            peer.send("welcome")
            while (await next_of(second, covey.Message)).data != b"welcome":
                pass
            peer.wait_for_message("hello", "B")
            with self.assertRaises(covey.WouldDeadlock):
                await second.request("B", "myself")
        await server
        with self.assertRaises(covey.Closed):
            async with second:
                self.fail("a closed channel began a block")

    @on_loop
    async def test_cancelling_loses_no_event_and_sends_nothing(self):
        async with self.channel("A") as channel:
            await next_of(channel, covey.Elected)
            sent = 0
            with self.assertRaises(asyncio.TimeoutError):
                while sent < 100_000:
                    await asyncio.wait_for(channel.multicast(sent.to_bytes(10_000, "little")), 0.5)
                    sent += 1
            received = []
            while len(received) < sent:
                reading = asyncio.create_task(next_of(channel, covey.Message))
                for _ in range(len(received) % 3 + 1):
                    await asyncio.sleep(0)
                await cancel(reading)
                message = await next_of(channel, covey.Message) if reading.cancelled() else reading.result()
                received.append(int.from_bytes(message.data, "little"))
            self.assertEqual(received, list(range(sent)))
            await channel.multicast("last")
            self.assertEqual((await next_of(channel, covey.Message)).data, b"last")

    @on_loop
    async def test_a_cancelled_wait_never_keeps_the_lock(self):
        self.add_raft()
        async with self.channel("A") as channel:
            group = covey.aio.Coordination(channel)
            waiters = []
            for delay in range(12):
                async with group.lock("printer", lease=3600):
                    waiters.append(asyncio.create_task(group.lock("printer", lease=3600)))
                    await group.holder("printer")
                    if delay == 0:
                        await cancel(waiters[-1])
                # The others are cancelled around the moment when they are given the lock.
                for _ in range(delay // 2):
                    await asyncio.sleep(0)
                await cancel(waiters[-1])
                if not waiters[-1].cancelled():
                    await waiters[-1].result().unlock()
            self.assertTrue(waiters[0].cancelled())
            lock = await group.lock("printer")
            self.assertIsNone(await group.try_lock("printer"))
            await lock.unlock()
            self.assertTrue(await lock.await_loss())

    @on_loop
    async def test_a_watch_and_an_election(self):
        self.add_raft()
        async with self.channel("A") as channel:
            group = covey.aio.Coordination(channel)
            async with group.watch() as watch, group.campaign("boss") as election:
                self.assertEqual(await election.receive(), covey.Elected(election.token))
                self.assertEqual(await watch.receive(), covey.MapUpdate(True, ()))
                await group.put("colour", "red")
                self.assertEqual((await watch.receive()).changes[0].value, b"red")

    @on_loop
    async def test_state(self):
        self.stack += ":STATE_TRANSFER"
        taken = []
        async with self.channel("A", state=covey.State(get=lambda: "all", set=self.fail)) as provider:
            reading = asyncio.create_task(next_of(provider, covey.Message))
            async with self.channel("B", state=covey.State(get=list, set=taken.append)) as joiner:
                await joiner.await_state()
            await cancel(reading)
        self.assertEqual(taken, [b"all"])

    @on_loop
    async def test_a_coroutine_step_runs_on_the_loop_and_is_cancelled_with_its_instance(self):
        loop, running, cancelled = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

        async def shout(step):
            self.assertIs(asyncio.get_running_loop(), loop)
            if step.document:
                return step.document.upper()
            running.set()
            try:
                await asyncio.Future()
            finally:
                cancelled.set()
        settings = self.node_settings({"process.loud.steps": "shout"})
        self.assertRaisesRegex(TypeError, "covey.aio", covey.Node, settings, steps={"shout": shout})
        async with covey.aio.Node(settings, steps={"shout": shout}) as node:
            done = await node.wait(await node.submit("loud", "tea"))
            self.assertEqual(await node.document(done.id), b"TEA")
            stuck = await node.submit("loud", "")
            await running.wait()
            await node.terminate(stuck)
            await cancelled.wait()
            self.assertEqual([instance.state async for instance in node.instances()], ["completed", "terminated"])
