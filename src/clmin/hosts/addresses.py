"""Opens the machine that --target names."""

from clmin.errors import BadInput, MachineLacks
from clmin.hosts.options import SiteOptions
from clmin.hosts.target import RemoteMachine
from clmin.hosts.transport import NoShell, Ssh, Unreachable, open_transport
from clmin.hosts.windows.machine import WINE, WindowsMachine, Wine
from clmin.hosts.windows.ssh import WindowsBehindSsh, is_windows
from clmin.system import IS_WINDOWS


def open_target(address: str, options: SiteOptions, lasting: bool = False) -> RemoteMachine | WindowsMachine:
    """With `lasting`, clmin's directory there is one that a reboot does not empty."""
    if IS_WINDOWS:
        raise BadInput("--target works only from Linux; run clmin there, or in WSL")
    if address == WINE:
        _refuse_reboots(options)
        return Wine(options.cc)
    transport = open_transport(address)
    try:
        try:
            return RemoteMachine(transport, options.reconnect_seconds, lasting)
        except NoShell:
            if not (isinstance(transport, Ssh) and is_windows(transport)):
                raise
            _refuse_reboots(options)
            return WindowsBehindSsh(transport, options.reconnect_seconds, options.cc)
    except BaseException as error:
        transport.close()
        if isinstance(error, Unreachable):
            raise MachineLacks(f"cannot reach {address}: {error}") from None
        raise


def _refuse_reboots(options: SiteOptions) -> None:
    if options.reboot_is_failure:
        raise BadInput("--reboot-is-failure works only with a Linux or Android target")
