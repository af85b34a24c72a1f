"""With asyncio: answers each request or message with the next ticket, taken under a lock.

The arguments are a stack with RAFT, and this member's name.
"""

import asyncio
import sys

import covey
import covey.aio


async def serve(stack: str, name: str) -> None:
    async with covey.aio.Channel(stack, cluster="tickets", name=name) as channel:
        group = covey.aio.Coordination(channel)
        async for event in channel:
            match event:
                case covey.View():
                    print(*event.names, flush=True)
                case covey.Message(sender) if not event.data.startswith(b"ticket"):
                    async with group.lock("counter") as lock:
                        ticket = f"ticket {await group.add('tickets')} under token {lock.token}"
                    await (channel.reply(event, ticket) if event.reply_to else channel.send(sender, ticket))


asyncio.run(serve(*sys.argv[1:]))
