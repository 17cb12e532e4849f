"""Who may do what, and the check of one protocol against that."""

import base64
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
# The value of g:s in the row r, and the name of a table on which only `full` has a right.
SECRET = b"classified"


class Need(Enum):
    NOTHING = auto()
    IDENTITY = auto()
    SOME_RIGHT = auto()  # On the table or a family.
    FAMILY = auto()  # It is tried on f and on g.
    SOME_FAMILY = auto()  # A read of the whole row.
    MORE = auto()  # Than rights on a family.
    CLUSTER = auto()


class Outcome(Enum):
    UNKNOWN_CALLER = auto()
    DENIED = auto()
    FAILED = auto()
    DONE = auto()


@dataclass
class Caller:
    """`rights` is None for one whom the server does not know."""

    name: str
    rights: str | None
    authority: str
    pem: str | None = None
    token: str | None = None

    def tls(self):
        context = ssl.create_default_context(cafile=self.authority)
        if self.pem:
            context.load_cert_chain(self.pem)
        return context


# A call takes a caller and a family, and gives an outcome with the answer's bytes.
Calls = dict[str, tuple[Need, Callable]]


def outcome_of(message):
    # A namespace in which a caller has no right is hidden from it.
    if "insufficient permissions" in message or "namespace default does not exist" in message:
        return Outcome.DENIED
    is_unknown = re.search("needs a client certificate|token is unknown|needs the cluster's secret", message)
    return Outcome.UNKNOWN_CALLER if is_unknown else Outcome.FAILED


def expected(need, rights, family):
    if need == Need.NOTHING:
        return {Outcome.DONE}
    if rights is None:
        return {Outcome.UNKNOWN_CALLER}
    if need == Need.CLUSTER:
        return {Outcome.UNKNOWN_CALLER, Outcome.DENIED}
    if rights == "full":
        # A command that is let through may find its table in the wrong state.
        return {Outcome.DONE, Outcome.FAILED} if need == Need.MORE else {Outcome.DONE}
    by_family = need in (Need.SOME_RIGHT, Need.SOME_FAMILY) or (need == Need.FAMILY and family == b"f")
    return {Outcome.DONE if need == Need.IDENTITY or (rights == "family" and by_family) else Outcome.DENIED}


def check(protocol, served, calls, callers):
    """Yields None for each right outcome, and words for each wrong one. A call's name is a method's, and any remark."""
    for method in sorted(set(served) ^ {name.split()[0] for name in calls}):
        yield f"{protocol} {method} has no rule, or is not served"
    for caller in callers:
        for name, (need, call) in sorted(calls.items(), key=lambda item: item[1][0] == Need.MORE):
            for family in (b"f", b"g") if need == Need.FAMILY else (b"f",):
                outcome, answer = call(caller, family)
                shows_secret = SECRET in answer or base64.b64encode(SECRET) in answer
                if caller.rights == "full":
                    shows_right = shows_secret or need != Need.SOME_FAMILY
                else:
                    shows_right = not shows_secret
                is_right = outcome in expected(need, caller.rights, family) and shows_right
                yield None if is_right else f"{protocol} {name} on {family} by {caller.name}: {outcome} {answer[:300]}"


def names_in(pattern, *paths):
    """What the server's source says that it serves."""
    return {name for path in paths for name in re.findall(pattern, (REPOSITORY / path).read_text())}
