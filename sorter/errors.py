"""Errors that a user can act on. Each message names the cause and the remedy."""


class SorterError(Exception):
    """A run failed."""

    exit_code = 1


class BadInputError(SorterError):
    """A file or an argument is wrong."""

    exit_code = 2


class DeviceError(SorterError):
    """A camera or a PLC did not answer. The service waits and tries again."""
