"""Errors that a user can act on. Each message names the cause and the remedy."""


class SorterError(Exception):
    """A run failed."""

    exit_code = 1


class BadInputError(SorterError):
    """A file or an argument is wrong."""

    exit_code = 2


class DeviceError(SorterError):
    """A camera or a PLC did not answer. The service waits and tries again."""


class WrongMapError(DeviceError):
    """The registers are not what the station file says. Nothing may be written to such a device."""


class NoFailsafeError(DeviceError):
    """The I/O module did not switch a coil off by itself."""


class InUseError(DeviceError):
    """Another station drives the I/O module."""
