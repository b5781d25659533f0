"""Gets the C parts built for a target, and puts them there."""

import io
import shlex
import tarfile
from collections.abc import Mapping
from pathlib import Path

from clmin.api.drivers import MAKE_NODES
from clmin.errors import MachineLacks
from clmin.hosts.options import SiteOptions
from clmin.hosts.target import RemoteMachine
from clmin.logs import log
from clmin.native.build import BUILD_SCRIPT, Binaries, binaries, cached, source_files
from clmin.native.systems import LINUX


def _archive(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def binaries_for(target: RemoteMachine, cc: str) -> Binaries:
    """What a target has built is kept here, since nothing stays there."""
    if cc:
        return binaries(cc, LINUX)
    if not target.facts.compiler:
        raise MachineLacks(
            f"{target.name} has no C compiler; name a cross compiler or the Android NDK's clang with --cc"
        )

    def build_there(directory: Path) -> None:
        log.info("building the recorder and the executor", on=target.name)
        compiler = shlex.quote(target.facts.compiler)
        script = f"mkdir -p source && cd source && tar -xmf - && CC={compiler} && {BUILD_SCRIPT}"
        target.run(script, _archive(source_files()), "cannot build clmin's C parts")
        directory.mkdir(parents=True, exist_ok=True)
        for name in (part.file for part in LINUX.parts):
            arriving = directory / f"{name}.{Path(target.directory).name}"
            arriving.write_bytes(target.run(f"cat source/{name}"))
            arriving.replace(directory / name)

    return cached(f"{target.facts.compiler} {target.facts.toolchain}", build_there, LINUX)


def send_program(target: RemoteMachine, program: Path) -> str:
    """Returns its path there."""
    name = shlex.quote(program.name)
    script = f"rm -f {name} && cat > {name} && chmod 700 {name}"
    target.run(script, program.read_bytes(), f"cannot write {program.name}")
    target.run(f"test -x {name}", failure=f"{target.directory} is on a noexec mount; set TMPDIR there")
    return f"{target.directory}/{program.name}"


def choose_driver(target: RemoteMachine, options: SiteOptions) -> str:
    """Sets up device nodes, and --icd or --library, which name its files. Returns shell text for those."""
    target.run(MAKE_NODES)
    chosen = options.library or options.icd
    if not chosen:
        return "unset CLMIN_LIBRARY"
    # The commands start in the home directory, and a relative path starts there too.
    locate = f'file=$(cd && realpath {shlex.quote(str(chosen))}) && ls "$file" >/dev/null && mkdir -p driver'
    is_list = chosen.suffix == ".icd" and not options.library
    script = f'{locate} && {"cat" if is_list else "echo"} "$file" > driver/driver.icd'
    if options.library:
        script += ' && ln -sf "$file" driver/libOpenCL.so && ln -sf "$file" driver/libOpenCL.so.1'
    path = target.run(f'{script} && echo "$file"', failure=f"cannot use {chosen}").decode().strip()
    directory = shlex.quote(f"{target.directory}/driver/")
    text = f"unset CLMIN_LIBRARY OCL_ICD_FILENAMES; export OCL_ICD_VENDORS={directory}"
    if options.library:
        search = f'{directory}:{shlex.quote(str(Path(path).parent))}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'
        text += f" CLMIN_LIBRARY={shlex.quote(path)} LIBRARY_PATH={directory} LD_LIBRARY_PATH={search}"
    return text
