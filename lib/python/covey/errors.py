"""The exceptions. Each one's text names the cause."""

from .values import Replies


class Error(Exception):
    """The base of all that Covey raises, apart from TypeError and ValueError for a wrong argument."""

    replies: Replies | None = None
    """After a group request that failed: what had come by then."""


class ConfigError(Error, ValueError):
    """A stack, setting or argument is wrong, so trying again will not help."""


class Timeout(Error, TimeoutError):
    """The time has passed. A send sent nothing; a request may have arrived."""


class Full(Error):
    """There is no room now, and the call may not wait. Nothing was sent."""


class NotMember(Error):
    """The addressee is not in the view, or left it before it replied."""


class TooLarge(Error, ValueError):
    """A message or metadata is over its limit."""


class WouldDeadlock(Error):
    """The call would wait for something that only its caller can do."""


class Closed(Error):
    """The channel or node has closed. A write to the voters that was under way may have been done."""


class Failed(Closed):
    """The channel has failed. Open a new one to join again."""


class Refused(Error):
    """The voters did nothing, and trying again will not help."""


class Unavailable(Error):
    """Nothing was done, and the same call may work later: the voters or the store are away, or a queue is full."""


class Uncertain(Error):
    """The write may have been done, or may yet be, but not after a later write of this channel."""


class LockLost(Error):
    """A `with` block has ended without its lock, which another member may have had meanwhile."""


class KeyConflict(Error):
    """The `keys` were used before with other documents. Nothing of the call was stored."""

    def __init__(self, text: str, keys: tuple[str, ...] = ()) -> None:
        super().__init__(text)
        self.keys = keys
