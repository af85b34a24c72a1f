"""The chat member, with handlers: multicasts each line of standard input. The argument is a stack."""

import sys

import covey


def show_view(view: covey.View) -> None:
    print(len(view), "members", flush=True)


def show_message(message: covey.Message) -> None:
    print(f"{message.sender}: {message.data.decode(errors='replace')}", flush=True)


with covey.Channel(*sys.argv[1:2], cluster="chat", on_view=show_view, on_message=show_message) as channel:
    for line in sys.stdin:
        channel.multicast(line.rstrip("\n"))
