"""Covey: group communication, and work shared across a cluster. `covey.aio` has the classes for asyncio."""

from . import _native
from ._port import Address
from .channel import Channel, Fork, StateMachine
from .coordination import Coordination, Election, Lock, Watch
from .errors import (Closed, ConfigError, Error, Failed, Full, KeyConflict, LockLost, NotMember, Refused, Timeout,
                     TooLarge, Unavailable, Uncertain, WouldDeadlock)
from .extensions import Agent, Criteria, Step
from .node import Filter, Node
from .state import State
from .values import (AgentStatus, ClusterStatus, Data, DeadLetter, Departure, Deposed, Elected, Event, Holder, Instance,
                     InstanceEvent, InstanceState, Job, MapChange, MapUpdate, Member, Message, NodeStatus, Receipt,
                     Replies, ReplyTo, SiteLoss, SiteMaster, Sites, StateCandidate, StatePiece, Submission, Suspicion,
                     View, ViewId, Voter)

__version__ = _native.version
__all__ = ["Address", "Agent", "AgentStatus", "Channel", "Closed", "ClusterStatus", "ConfigError", "Coordination",
           "Criteria", "Data", "DeadLetter", "Departure", "Deposed", "Elected", "Election", "Error", "Event", "Failed",
           "Filter", "Fork", "Full", "Holder", "Instance", "InstanceEvent", "InstanceState", "Job", "KeyConflict",
           "Lock", "LockLost", "MapChange", "MapUpdate", "Member", "Message", "Node", "NodeStatus", "NotMember",
           "Receipt", "Refused", "Replies", "ReplyTo", "SiteLoss", "SiteMaster", "Sites", "State", "StateCandidate",
           "StateMachine", "StatePiece", "Step", "Submission", "Suspicion", "Timeout", "TooLarge", "Unavailable",
           "Uncertain", "View", "ViewId", "Voter", "Watch", "WouldDeadlock"]
