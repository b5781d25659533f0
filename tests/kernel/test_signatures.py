import pytest

from clmin.kernel.parse.signatures import Parameter, kernel_signatures


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("global float4 *p", ("float4", "global", True, False)),
        ("__global const unsigned int *restrict p", ("uint", "global", True, True, False, True)),
        ("global int *const p", ("int", "global", True, False)),
        ("constant struct pair *p", ("struct pair", "constant", True, True)),
        ("local T *p __attribute__((aligned(16)))", ("T", "local", True, False)),
        ("global int p[4]", ("int", "global", True, False)),
        ("image2d_t p", ("image2d_t", "global", False, True)),
        ("__write_only image3d_t p", ("image3d_t", "global", False, False, True)),
        ("const unsigned p /* , int q */", ("uint", "private", False, False)),
        ("point p", ("point", "private", False, False)),
    ],
)
def test_reads_a_parameter(declaration, expected):
    text = f"typedef struct {{ int *x; }} point;\nkernel void k({declaration}) {{}}"
    assert kernel_signatures(text) == {"k": (Parameter("p", *expected),)}


def test_finds_only_kernel_definitions():
    text = """
        kernel void a(int x);
        void helper(int x) {}
        __kernel __attribute__((reqd_work_group_size(1, 1, 1))) void a(void) {}
        void kernel b() __attribute__((vec_type_hint(int))) {}
    """
    assert kernel_signatures(text) == {"a": (), "b": ()}


@pytest.mark.parametrize(
    "text",
    [
        "kernel void k(ARGUMENTS) {}",
        "kernel void k(ARGUMENTS(int)) {}",
        "kernel void k(GLOBAL int *p) {}",
        "kernel void k(buffer p) {}",
        "typedef global int *buffer; kernel void k(buffer p) {}",
        "typedef image2d_t picture; kernel void k(picture p) {}",
        "#define int long\nkernel void k(int a) {}",
        "kernel void k(int a\n#if X\n, int b\n#endif\n) {}",
        "#if X\nkernel void k(int a) {}\n#else\nkernel void k(long a) {}\n#endif",
        "kernel void NAME(k)(int a) {}",
        "kernel void k(int a",
    ],
)
def test_leaves_out_what_is_unsure(text):
    assert kernel_signatures(text) == {}
