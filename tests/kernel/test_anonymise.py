import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clmin.kernel.scrub.anonymise import neutral_versions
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
    assert dict(edit.renamed)["secret_kernel"] == "k"
    kept = ["cl_khr_fp64 : enable", "native_sin", ".xy.x", "intel_sub_group_shuffle", "CLK_LOCAL_MEM_FENCE"]
    assert containing(*kept, '"xxxxxx %4d\\n"')(edit.text)
    assert not anonymised(host.text, host.options, kernels=["k"]).tried


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("int first, a, second;", "int b, a, c;"),
        ("}} broken ( 'x' @ text", "}} a ( 120 @ b"),
        ("int sec\\\nret = secret;", "int a = a;"),
        ('_Pragma("unroll") "é\\x41"', '_Pragma("unroll") "xxx"'),
        ("#error private words", "#error private a"),
        ("#pragma first(second) once", "#pragma a(b) once"),
        ('#line 3 "one.cl"\n#first', '#line 3 "xxxxxx"\n#a'),
        ('#include <one/two.h> rest\n#include "d1/h2.h"', '#include <xxx/xxxxx> a\n#include "d1/h2.h"'),
        ('int rounds; _Pragma("unroll rounds")', 'int a; _Pragma("unroll a")'),
        ('asm("mov %0, 1") L"wide"', 'asm("xxx xxx x") L"xxxx"'),
        ("int größe, $cost, caf\\u00e9, 变量;", "int a, b, c, d;"),
        ("3rd 0x1Fu 1.5e-3f 0x1.8p3h", "0 0x1Fu 1.5e-3f 0x1.8p3h"),
        ("case'a'...'z':", "case 97 ... 122:"),
        (r"'\n' '\0' '\'' '\xff' '\101' 'ab' '\xff\xff'", "10 0 39 (-1) 65 24930 65535"),
        (r"'hello' '\x80\0\0\0' L'é' u'\u00e9' U'a'", "1701604463 (-2147483647 - 1) 233 233 97u"),
        ("struct { int safe; } s; s.safe", "struct { int a; } s; s.a"),
        ("float3 rgb = v.rgb;", "float3 a = v.rgb;"),
    ],
)
def test_any_text_will_do(text, expected):
    assert words(anonymised(text).text) == words(expected)


def test_kernel_names_avoid_those_taken():
    assert dict(anonymised(SECRET, taken=["k", "k1"]).tried[0].renamed)["secret_kernel"] == "k2"


@pytest.mark.parametrize("needed", ["secret_field", "secret_kernel", "// secret remark", "secret %4d\\n"])
def test_keeps_and_reports_only_what_the_failure_needs(needed):
    host = anonymised(SECRET, fails=lambda text: needed in text)
    assert needed in host.text and "secret" not in host.text.replace(needed, "").lower()
    renamed = [pair for edit in host.accepted for pair in edit.renamed if pair[0] == "secret_kernel"]
    assert renamed == ([] if needed == "secret_kernel" else [("secret_kernel", "k")])
    assert len(host.tried) <= 10


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-cl-std=CL2.0 -w -Dimg_size=4 -U arm_old", "-cl-std=CL2.0 -w -DM1=4 -U a"),
        ('-I /home/ann -I"my work" -include one.h', '-I /xxxx/xxx -I"xxxxxxx" -include xxxxx'),
        ("-acme-mode=fast", "-xxxx-xxxx=xxxx"),
        ("-I include/d1 -I ", "-I include/d1 -I "),
    ],
)
def test_options_lose_their_words(options, expected):
    assert anonymised("", options).options == expected


def test_a_built_in_that_clmin_does_not_know_costs_few_builds_however_many_names_there_are():
    variables = ", ".join(f"img_secret{i} = 0" for i in range(200))
    host = anonymised(f"void f() {{ int {variables}; qcom_novel(); }}", fails=containing("qcom_novel"))
    assert "secret" not in host.text and len(host.tried) == 3


def test_a_field_that_a_macro_declares_is_renamed_though_it_looks_like_components():
    def compiles(text):
        return text.count("sad") in (0, 2)

    host = anonymised("#define M1 int sad;\nstruct { M1 } s; s.sad", fails=compiles)
    assert words(host.text) == words("#define M1 int a;\nstruct { M1 } s; s.a")


PREFIXES = "img_ arm_ cl_ cl_khr_ CL_ CLK_ intel_ amd_ qcom_ __ __builtin_ __opencl_c_ sub_group_ get_ _ $ é"
NAMES = st.builds(
    "{}hush{}".format, st.sampled_from(["", *PREFIXES.split()]), st.text("az_Z09$ü", max_size=3)
)
TYPES = st.sampled_from(["int", "float4", "struct @", "enum @", "@", "typeof(@)", "intel_sub_group_avc_t"])
QUALIFIERS = st.sampled_from(["", "const", "*", "*__restrict", "*volatile *", "__attribute__((aligned(@)))"])
DECLARATORS = st.sampled_from(
    ["@", "@[@]", "(@)", "(*@)[2]", "@ = @(@)", "@ : 3", "@ = {.@ = '@'}", "@(int @)"]
)
DECLARATIONS = st.builds(
    lambda base, rest: f"{base} " + ", ".join(map(" ".join, rest)),
    TYPES,
    st.lists(st.tuples(QUALIFIERS, DECLARATORS), min_size=1, max_size=3),
)
SETTINGS = [
    *("~;", "typedef ~;", "struct @ { ~; } @;", "union { struct { ~; }; };", "enum { @, @ = L'@' }; ~;"),
    *("kernel void @(~) { @: goto @; }", "void @() { for (~;;) @->@.@++; }", "@(~) // @", "/* @ */ ~;"),
    *("#define @(@, ...) ~ #@ @##@", "#if defined(@) || @\n~;\n#endif", "#pragma @ ~", "#error don't ~"),
    *("#pragma OPENCL EXTENSION @ : enable", '#line 1 "@"', '#include "@/@.h"', "#include <@>", "# @ 7@"),
    *('_Pragma("unroll @") ~;', '_Pragma("message(\\"@\\")")', '__attribute__((@("@"))) ~;'),
    *('__asm__("@" : "=r"(@));', 'printf("%d @\\n", @);', "int hu\\\nsh;"),
]
OPTIONS = [
    "-D@",
    "-D @=@",
    '-D@="@ + @"',
    '-D@=\\"@\\"',
    "-U@",
    "-I/@/@",
    "-include @.h",
    "-@=@",
    "-s @.cl",
    "@",
]


def with_names(draw, template):
    first, *rest = template.split("@")
    return first + "".join(draw(NAMES) + part for part in rest)


@st.composite
def programs(draw):
    lines = draw(st.lists(st.builds(str.replace, st.sampled_from(SETTINGS), st.just("~"), DECLARATIONS)))
    options = draw(st.lists(st.sampled_from(OPTIONS), max_size=3))
    return with_names(draw, "\n".join(lines)), with_names(draw, " ".join(options))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(programs())
def test_no_generated_declaration_keeps_its_name(program):
    host = anonymised(*program)
    assert "hush" not in (host.text + host.options).replace("\\\n", "")
    assert len(host.tried) <= 2  # the second is for paths and unknown options


def test_a_name_that_is_needed_for_its_length_keeps_only_that():
    name = "secret_" * 10
    host = anonymised(
        f"kernel void {name}(int secret) {{}}", fails=lambda text: len(text) > 70, kernels=[name]
    )
    assert host.text == f"kernel void {'x' * 70}(int a) {{}}"
