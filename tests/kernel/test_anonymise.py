import pytest

from clmin.kernel.anonymise import neutral_versions, original_words
from tests.kernel.host import Host, containing, words

SECRET = """// secret remark
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define SECRET_TWICE(secret_x) (2 * secret_x * SECRET_OPTION)
typedef struct secret_tag { float4 secret_field; } secret_type;
float __secret_helper(secret_type cl_secret) { return native_sin(cl_secret.secret_field.xy.x); }
kernel void secret_kernel(global float *secret_out) {
secret_label:
    printf("secret %4d\\n", get_global_id(0) + intel_sub_group_shuffle(CLK_LOCAL_MEM_FENCE, 0));
    if (SECRET_TWICE(*secret_out)) goto secret_label;
}
"""


def anonymised(text, options="", fails=lambda text: True, kernels=("secret_kernel",), taken=()):
    host = Host(text, fails, options)
    host.follow(neutral_versions(text, options, kernels, taken))
    return host


def test_replaces_everything_in_one_edit():
    host = anonymised(SECRET, '-D SECRET_OPTION="secret_value + 1" -cl-mad-enable')
    (edit,) = host.tried
    assert "secret" not in (edit.text + edit.options).lower()
    assert edit.options == '-D M2="e + 1" -cl-mad-enable'
    assert edit.renamed == (("secret_kernel", "k"),)
    kept = ["cl_khr_fp64 : enable", "native_sin", ".xy.x", "intel_sub_group_shuffle", "CLK_LOCAL_MEM_FENCE"]
    assert containing(*kept, '"xxxxxx %4d\\n"')(edit.text)
    assert original_words(edit.text, SECRET) == []
    assert not anonymised(host.text, host.options, kernels=["k"]).tried


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("int first, a, second;", "int b, a, c;"),
        ("}} broken ( 'x' @ text", "}} a ( 'x' @ b"),
        ("int sec\\\nret = secret;", "int a = a;"),
        ('_Pragma("unroll") "é\\x41"', '_Pragma("unroll") "xxx"'),
        ("#error private words", "#error private a"),
    ],
)
def test_any_text_will_do(text, expected):
    assert words(anonymised(text).text) == words(expected)


def test_kernel_names_avoid_those_taken():
    assert anonymised(SECRET, taken=["k", "k1"]).tried[0].renamed == (("secret_kernel", "k2"),)


@pytest.mark.parametrize("needed", ["secret_field", "secret_kernel", "// secret remark", "secret %4d\\n"])
def test_keeps_and_reports_only_what_the_failure_needs(needed):
    host = anonymised(SECRET, fails=lambda text: needed in text)
    assert original_words(host.text, SECRET) == [needed]
    renamed = [pair for edit in host.accepted for pair in edit.renamed]
    assert renamed == ([] if needed == "secret_kernel" else [("secret_kernel", "k")])
    assert len(host.tried) <= 10
