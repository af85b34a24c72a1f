"""What the tests of the covey tool share. Derive from SystemTest; it cleans up all that it starts."""

from .case import SystemTest
from .member import Member
from .network import Host, Network
from .ports import free_port
from .processes import COVEY, Process
from .waiting import PATIENCE, wait_until

__all__ = ["COVEY", "PATIENCE", "Host", "Member", "Network", "Process", "SystemTest", "free_port", "wait_until"]
