"""Stands in for adb: `fake_adb.py DEVICES [-s SERIAL] shell [-e ESCAPE] [-T] COMMAND...`, as in adb(1).

A device is a directory of DEVICES with bin/, tmp/, boot_id and environment. Commands run on this machine.
"""

import getopt
import os
import sys
from pathlib import Path


def main():
    devices = Path(sys.argv[1])
    general, (command, *rest) = getopt.getopt(sys.argv[2:], "s:")
    options, words = getopt.getopt(rest, "e:T")
    if command != "shell" or ("-T", "") not in options or not words:
        sys.exit("adb: the stand-in knows only `shell -T COMMAND`")
    found = [device for device in devices.iterdir() if dict(general).get("-s", device.name) == device.name]
    if len(found) != 1:
        sys.exit("adb: more than one device/emulator" if found else "adb: no devices/emulators found")
    device = found[0]
    if (device / "offline").exists():
        sys.exit("adb: device offline")
    # Like ssh, adb joins its arguments without quoting them.
    line = " ".join(words).replace("/data/local/tmp", f"{device}/tmp")
    line = line.replace("/proc/sys/kernel/random/boot_id", f"{device}/boot_id")
    environment = dict(entry.split("=", 1) for entry in (device / "environment").read_text().splitlines())
    with (device / "shells").open("a") as shells:
        print(os.getpid(), file=shells)
    os.chdir(device)
    if os.getpgrp() != os.getpid():
        os.setsid()
    os.execve("/bin/sh", ["sh", "-c", line], {"PATH": f"{device}/bin", "HOME": str(device), **environment})


if __name__ == "__main__":
    main()
