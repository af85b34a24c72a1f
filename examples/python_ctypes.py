#!/usr/bin/env python3
"""The chat member in Python, through the C interface. Callbacks run on the main thread, inside covey_poll."""

import ctypes
import os
import select
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

covey = ctypes.CDLL("libcovey-group.so")
Callback = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
EVERYONE = 2**64 - 1


def status(code: int) -> None:
    if code != 0:
        raise RuntimeError(covey.covey_last_error().decode(errors="replace"))


def declare(name: str, result: Any, *arguments: Any) -> None:
    function = getattr(covey, f"covey_{name}")
    function.restype, function.argtypes = result, arguments


declare("last_error", c_char_p)
declare("options_new", c_void_p, c_void_p)
declare("options_free", None, c_void_p)
declare("set_stack", status, c_void_p, c_char_p)
declare("set_polled", status, c_void_p, c_int)
declare("on_view", status, c_void_p, Callback)
declare("on_message", status, c_void_p, Callback)
declare("open", status, c_char_p, c_void_p, ctypes.POINTER(c_void_p))
declare("connect", status, c_void_p, c_int64)
declare("send", status, c_void_p, c_uint64, c_char_p, c_size_t, c_uint, c_int64)
declare("descriptor", c_int, c_void_p)
declare("poll", status, c_void_p, c_int64)
declare("free", None, c_void_p)
declare("view_size", c_size_t, c_void_p)
declare("member_name", c_char_p, c_void_p)
declare("message_from", c_void_p, c_void_p)
declare("message_data", c_void_p, c_void_p)
declare("message_size", c_size_t, c_void_p)


@Callback
def show_view(_user: int, view: int) -> None:
    print(covey.covey_view_size(view), "members", flush=True)


@Callback
def show_message(_user: int, message: int) -> None:
    name = covey.covey_member_name(covey.covey_message_from(message))
    data = ctypes.string_at(covey.covey_message_data(message), covey.covey_message_size(message))
    print((name + b": " + data).decode(errors="replace"), flush=True)


def chat(channel: c_void_p) -> None:
    events, keyboard = covey.covey_descriptor(channel), sys.stdin.fileno()
    unfinished = b""
    while True:
        if events in select.select([events, keyboard], [], [])[0]:
            covey.covey_poll(channel, 0)
        elif typed := os.read(keyboard, 4096):
            *lines, unfinished = (unfinished + typed).split(b"\n")
            for line in lines:
                covey.covey_send(channel, EVERYONE, line, len(line), 0, 30000)
        else:
            return


def main() -> None:
    options = covey.covey_options_new(None)
    covey.covey_set_stack(options, os.fsencode(sys.argv[1] if len(sys.argv) > 1 else "udp"))
    covey.covey_set_polled(options, 1)
    covey.covey_on_view(options, show_view)
    covey.covey_on_message(options, show_message)
    channel = c_void_p()
    try:
        covey.covey_open(b"chat", options, ctypes.byref(channel))
        covey.covey_connect(channel, 30000)
        chat(channel)
    finally:
        covey.covey_free(channel)
        covey.covey_options_free(options)


if __name__ == "__main__":
    main()
