"""Asks the package managers which package a library came with."""

import json
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from clmin import timeouts


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    debug_package: str = ""  # by the distribution's convention


def answer_of(*command: str, seconds: float = timeouts.REPLY) -> list[str]:
    """Returns the lines that it prints; none if it is not installed, or takes too long."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},
            timeout=seconds,
        )
        return done.stdout.splitlines()
    return []


def _from_conda(paths: Sequence[str]) -> Iterator[tuple[str, Package]]:
    prefixes = {above for path in paths for above in Path(path).parents if (above / "conda-meta").is_dir()}
    for record in (record for prefix in prefixes for record in prefix.glob("conda-meta/*.json")):
        with suppress(OSError, ValueError, KeyError, TypeError):
            about = json.loads(record.read_bytes())
            files = {str(record.parent.parent / name) for name in about["files"]}
            package = Package(about["name"], f"{about['version']} {about['build']} (conda)")
            yield from ((path, package) for path in paths if path in files)


def _from_dpkg(paths: Sequence[str]) -> Iterator[tuple[str, Package]]:
    # Where /lib is a link to /usr/lib, a package may list either.
    spellings = {spelling: path for path in paths for spelling in (path, path.removeprefix("/usr"))}
    lines = (re.fullmatch(r"([\w.+:-]+): (/.*)", line) for line in answer_of("dpkg-query", "-S", *spellings))
    owners = {spellings[line[2]]: line[1] for line in lines if line and line[2] in spellings}
    if owners:
        listing = answer_of("dpkg-query", "-W", "-f", "${binary:Package} ${Version}\n", *owners.values())
        versions = dict(line.partition(" ")[::2] for line in listing)
        for path, owner in owners.items():
            name = owner.partition(":")[0]
            yield path, Package(name, versions.get(owner, ""), f"{name}-dbgsym")


def _from_rpm(paths: Sequence[str]) -> Iterator[tuple[str, Package]]:
    for path in paths:
        for line in answer_of("rpm", "-qf", "--queryformat", "%{NAME}\t%{VERSION}-%{RELEASE}\n", path):
            name, is_owned, version = line.partition("\t")
            if is_owned:
                yield path, Package(name, version, f"{name}-debuginfo")


def packages_of(paths: Sequence[str]) -> dict[str, Package]:
    found: dict[str, Package] = {}
    for manager in (_from_conda, _from_dpkg, _from_rpm):
        if rest := [path for path in paths if path not in found]:
            found.update(manager(rest))
    return found
