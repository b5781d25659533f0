"""The simulated compiler bug follows its rule whatever the names and the layout."""

import os
import subprocess
from pathlib import Path

from tests.simulated.build import build_miscompiler
from tests.support import POCL, PROGRAMS, compile_c

KERNEL = r"""
kernel void k(global float *in, global int *out) {
    if (get_global_id(0)) return;
    uint sub_satellite = 9;
    printf("sub_sat(1, 2): %u %u %u\n", sub_sat(2u, 7u), sub_sat (
        min(1u, 5u) , /* , */ sub_sat(3u,sub_satellite)), sub_satellite);
}
"""


def test_a_rule_matches_whole_tokens_and_balanced_operands(tmp_path):
    driver = build_miscompiler("sub_sat ( $1 , $2 )", "sub_sat($2, $1)", Path(POCL), tmp_path)
    command = [compile_c(PROGRAMS / "launch_kernels.c", tmp_path), KERNEL, "16", "k"]
    printed = subprocess.run(command, env=os.environ | {"OCL_ICD_VENDORS": driver.icd}, capture_output=True)
    assert printed.stdout == b"sub_sat(1, 2): 5 5 9\n"
