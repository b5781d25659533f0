import pytest

from clmin.kernel.parse.options import macro_definition, split_options
from clmin.kernel.parse.tokens import count_tokens, strip_comments, tokenise


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a+++1.e-3f/**/>>=v.s0", ["a", "++", "+", "1.e-3f", ">>=", "v", ".", "s0"]),
        ('"a // \\" b" \'"\' // c \\\n d', ['"a // \\" b"', "'\"'"]),
        ("  # define A \\\n 1 // c\nA # B", ["# define A \\\n 1", "A", "#", "B"]),
        ("#if /* \n */ X /* open", ["#if /* \n */ X"]),
        ("don't \udcff", ["don", "'", "t", "\udcff"]),
    ],
)
def test_tokenise(text, expected):
    assert [token.text for token in tokenise(text)] == expected


def test_directives_count_and_comments_do_not():
    assert count_tokens("#define A 1 // one\nA") == 5


def test_a_stripped_comment_still_separates():
    assert strip_comments('a/* x */b "/* y */"') == 'a b "/* y */"'


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", []),
        (" -D X=1  -DY -I dir -w", ["-D X=1", "-DY", "-I dir", "-w"]),
        ('-I "a b" -DS="c d"', ['-I "a b"', '-DS="c d"']),
        ("-w -I ", ["-w", "-I "]),
        ("-D", ["-D"]),
    ],
)
def test_split_options(options, expected):
    assert split_options(options) == expected


@pytest.mark.parametrize(
    ("option", "expected"),
    [("-DA", ("A", "1")), ("-D A=", ("A", "")), ('-DF(x)="x + 1"', ("F(x)", "x + 1")), ("-D ", None)],
)
def test_macro_definition(option, expected):
    assert macro_definition(option) == expected


def test_an_escaped_quote_opens_no_literal():
    assert [token.text for token in tokenise(r'\"a" b')] == ["\\", '"', "a", '"', "b"]
