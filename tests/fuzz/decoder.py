"""The executor's plan decoder, built with ASan and UBSan."""

import struct
import subprocess
from pathlib import Path

from clmin.native.build import export, sources_of
from clmin.native.systems import LINUX

_FLAGS = "-std=gnu11 -g -Wall -Wextra -Werror -pthread -fsanitize=address,undefined -fno-sanitize-recover=all"
_WRAPPED = "-Wl,--wrap=mmap64,--wrap=munmap,--wrap=_exit"


class Decoder:
    def __init__(self, directory):
        export(directory)
        sources = [
            directory / name for name in sources_of(LINUX.executor, directory) if name != "executor/main.c"
        ]
        self._program = directory / "harness"
        harness = Path(__file__).with_name("harness.c")
        command = ["cc", *_FLAGS.split(), "-I", directory, harness, *sources, _WRAPPED, "-ldl", "-lm"]
        subprocess.run([*command, "-o", self._program], check=True)
        self._process = self._start()

    def _start(self):
        environment = {"ASAN_OPTIONS": "quarantine_size_mb=16:malloc_context_size=0"}
        # ASan reserves terabytes of address space, so it cannot inherit the campaign's limit.
        command = [
            "/bin/sh",
            "-c",
            'ulimit -S -v "$(ulimit -H -v)"; ulimit -t 3600; exec "$0"',
            self._program,
        ]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def accepts(self, plan):
        answer = b""
        try:
            self._process.stdin.write(struct.pack("<I", len(plan)) + plan)
            self._process.stdin.flush()
            answer = self._process.stdout.read(1)
        finally:
            if not answer:
                self.close()
                self._process = self._start()
        assert answer, "the decoder died; its report is on standard error"
        return answer == b"y"

    def close(self):
        self._process.kill()
        self._process.communicate()
