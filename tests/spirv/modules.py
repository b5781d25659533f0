"""The tests' module, and traces that use it."""

import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from clmin.kernel.spirv.module import read_module
from tests.check import traces as t

LEDGER = (Path(__file__).parent / "ledger.spvasm").read_text()
PRIVATE_WORDS = (
    b"settle audit_books annika ledger money_t tariff Acme hidden_fee running_total acmecc".split()
)
needs_tools = pytest.mark.skipif(not shutil.which("spirv-as"), reason="SPIRV-Tools is not installed")


@cache
def assembled(text=LEDGER):
    command = ["spirv-as", "--target-env", "spv1.4", "-", "-o", "-"]
    return read_module(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)


def block(data):
    return {"size": len(data), "hex": data.hex()}


def from_il(data, name="program", function="clCreateProgramWithIL"):
    if function == "clCreateProgramWithBinary":
        return t.call(function, name, device_list=["device"], lengths=[len(data)], binaries=[block(data)])
    return t.call(function, name, il=block(data), length=len(data))


def specialise(number, value):
    given = block(value.to_bytes(4, "little"))
    return t.call("clSetProgramSpecializationConstant", spec_id=number, spec_size=4, spec_value=given)


def settling(creation, *settings, items=4):
    """Runs settle_accounts on the buffers `spare`, `in` and `out`."""
    given = block(b"".join(number.to_bytes(4, "little") for number in range(8)))
    return [
        *(creation, *settings, t.build(), t.call("clCreateKernel", "k", kernel_name="settle_accounts")),
        *(t.buffer("spare", 32), t.buffer("in", 32, host_ptr=given), t.buffer("out", 32)),
        *(t.argument(name, index) for index, name in enumerate(("spare", "in", "out"))),
        t.launch(whole=(items,), group=(items,), work_dim=1),
    ]
