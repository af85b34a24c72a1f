"""Numbered lines that members send while something else happens."""

import contextlib
import threading


@contextlib.contextmanager
def streaming(senders, interval=0.005):
    """Has each sender multicast a line every `interval` seconds. Gives the list of the lines so far."""
    lines, done = [], threading.Event()

    def send():
        while not done.wait(interval):
            lines.append(f"line {len(lines)}")
            for sender in senders:
                sender.send(lines[-1])
    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield lines
    finally:
        done.set()
        thread.join()


def wait_for_more(receiver, sender, count=20):
    """Waits until the stream has moved on."""
    enough = len(receiver.messages(sender)) + count
    receiver.wait_until(lambda: len(receiver.messages(sender)) >= enough, f"more lines from {sender}")


def assert_whole(receiver, sender, lines):
    """Waits for the last line, and fails for any that is missing, repeated or out of order."""
    receiver.wait_for_message(lines[-1], sender)
    assert receiver.messages(sender) == lines, f"{receiver.name} did not get the lines of {sender} as they were sent"
