"""How a measurement ended."""

from enum import StrEnum


class Status(StrEnum):
    """How a measurement ended. Only `OK` and `NOISY` come with a figure."""

    OK = "ok"
    NOISY = "noisy"
    FAULT = "fault"
    ILLEGAL = "illegal"
    TIMEOUT = "timeout"
    REJECTED = "rejected"
    INVALID = "invalid"


class NotTimeableError(Exception):
    """A block that is turned away before it runs. It becomes a result, and never reaches the caller."""

    def __init__(self, status: Status, detail: str) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
