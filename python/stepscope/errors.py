"""One exception class for each of gRPC's canonical codes, under TensorFlow's names."""

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "DataLossError",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "NotFoundError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ProfilerAlreadyRunningError",
    "ProfilerNotRunningError",
    "ResourceExhaustedError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "UnknownError",
]


class Error(Exception):
    """What stepscope raises. The message names the cause and, where it can, what to try."""

    code: int = 2


class CancelledError(Error):
    """The call was cancelled."""

    code = 1


class UnknownError(Error):
    """Something failed, and nothing says what."""

    code = 2


class InvalidArgumentError(Error, ValueError):
    """An argument, or a file's content, is not valid."""

    code = 3


class DeadlineExceededError(Error):
    """A server did not answer in time."""

    code = 4


class NotFoundError(Error):
    """There is no such file, node or recording, or a capture was empty."""

    code = 5


class AlreadyExistsError(Error):
    """A name is taken, or there is one already."""

    code = 6


class PermissionDeniedError(Error):
    """The system or a server does not allow it."""

    code = 7


class ResourceExhaustedError(Error):
    """A limit was reached, or the disk is full."""

    code = 8


class FailedPreconditionError(Error):
    """Something else must happen first."""

    code = 9


class AbortedError(Error):
    """A server is busy."""

    code = 10


class OutOfRangeError(Error):
    """A number lies outside what there is."""

    code = 11


class UnimplementedError(Error):
    """The runtime or a server cannot do this."""

    code = 12


class InternalError(Error):
    """A fault in stepscope."""

    code = 13


class UnavailableError(Error):
    """A server cannot be reached."""

    code = 14


class DataLossError(Error):
    """A file is damaged."""

    code = 15


class UnauthenticatedError(Error):
    """A server refused the token or certificate."""

    code = 16


class ProfilerAlreadyRunningError(AlreadyExistsError):
    """The profiler was started while it was running. That session goes on."""


class ProfilerNotRunningError(FailedPreconditionError):
    """The profiler was stopped while it was not running."""


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def _class_for_code(code: int) -> type[Error]:
    return _BY_CODE.get(code, UnknownError)
