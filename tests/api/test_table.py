"""The compiler compares the table and the constants with the system's OpenCL headers."""

import re
import subprocess

from clmin.api.constants import EXTENSION_VALUES, VALUES, parse, spell
from clmin.api.model import STRUCTS, Kind, c_type, width_of
from clmin.api.table import CORE, FUNCTIONS, OPENCL

PRELUDE = "".join(f"#define CL_USE_DEPRECATED_OPENCL_{v}_APIS\n" for v in ("1_0", "1_1", "1_2", "2_0", "2_2"))


def compiler(text, *flags, header="cl_ext.h", version=300):
    source = f"#define CL_TARGET_OPENCL_VERSION {version}\n{PRELUDE}#include <CL/{header}>\n{text}"
    done = subprocess.run(["cc", *flags, "-x", "c", "-"], input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_in_c(conditions):
    compiler("".join(f'_Static_assert({c}, "{c}");\n' for c in conditions), "-fsyntax-only")


def declared(version):
    text = compiler("", "-E", "-P", header="cl.h", version=version)
    return dict(re.findall(r"\b(cl[A-Z]\w+)\s*\(([^;]*);", text))


def words_in_headers():
    return set(re.findall(r"\w+", compiler("", "-E", "-P", "-dD")))


def test_the_table_has_the_115_core_functions():
    assert sorted(function.name for function in CORE if function.version <= 300) == sorted(declared(300))
    assert [function.name for function in CORE if function.version > 300] == [
        "clGetKernelSuggestedLocalWorkSize"
    ]
    assert len(CORE) == 115


def test_versions():
    for version in (100, 110, 120, 200, 210, 220):
        assert {function.name for function in CORE if function.version <= version} == set(declared(version))


def test_parameter_and_result_types():
    """The headers may have either revision of a function, or none."""

    def has_type(function, params):
        ours = f"{function.returns} ({', '.join(map(c_type, params)) or 'void'})"
        return f"__builtin_types_compatible_p(__typeof__({function.name}), {ours})"

    known = words_in_headers()
    assert_in_c(
        f"{has_type(f, f.params)} || {has_type(f, f.earlier_params)}" for f in OPENCL if f.name in known
    )


def test_constants():
    lacking = EXTENSION_VALUES.keys() - words_in_headers()
    assert_in_c(f"(long long)({name}) == {value}LL" for name, value in VALUES.items() if name not in lacking)


def test_widths_and_struct_layouts():
    numbers = {p.ctype for f in OPENCL for p in f.params if p.kind is Kind.NUMBER}
    elements = {p.of for f in OPENCL for p in f.params if p.kind in (Kind.OUT, Kind.PROPERTIES)}
    conditions = [f"sizeof({ctype}) == {width_of(ctype) or 'sizeof(void *)'}" for ctype in numbers | elements]
    for name, fields in STRUCTS.items():
        ours = f"struct {{ {' '.join(f'{field.ctype} {field.name};' for field in fields)} }}"
        conditions.append(f"sizeof({ours}) == sizeof({name})")
        conditions += (
            f"__builtin_offsetof({ours}, {f.name}) == __builtin_offsetof({name}, {f.name})" for f in fields
        )
    assert_in_c(conditions)


def test_sizes_refer_to_parameters_of_the_same_function():
    for function in FUNCTIONS.values():
        for param in function.params:
            named = [param.count, param.count_ret, *(param.extent.operands if param.extent else ())]
            assert {n for n in named if n and isinstance(n, str)} <= set(function.index), function


def test_flags_are_spelled_and_read_back():
    flags = VALUES["CL_MEM_READ_ONLY"] | VALUES["CL_MEM_USE_HOST_PTR"]
    assert spell(flags, "cl_mem_flags") == "CL_MEM_READ_ONLY|CL_MEM_USE_HOST_PTR"
    assert parse("CL_MEM_READ_ONLY | 8") == flags
    assert spell(1 << 40, "cl_mem_flags") is None
