"""Readiness and the watchdog, by systemd's sd_notify protocol. Outside systemd this does nothing."""

import contextlib
import os
import socket
import time


class Supervisor:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watched = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._interval = int(os.environ.get("WATCHDOG_USEC", "0")) / 4e6 if watched else 0
        self._due = 0.0

    def notify(self, state: str) -> None:
        if self._address:
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)

    def alive(self) -> None:
        """Called by the loop itself, so that a loop that hangs is restarted."""
        if self._interval and (now := time.monotonic()) >= self._due:
            self._due = now + self._interval
            self.notify("WATCHDOG=1")
