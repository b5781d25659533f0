import random

from clmin.kernel.layout import tidy
from clmin.kernel.parse.tokens import tokenise

LAID_OUT = """#define N 4
typedef struct {
    int a[N];
} box;
kernel __attribute__((aligned(4))) void k(global box *p, int n) {
    float2 v = (float2)(-1.0f, n * 2);
    int list[2] = {1, n ? -n : ~n};
    for (int i = 0; i < n; i++) {
        p->a[i] = *(global int *)p & sizeof(v);
    }
again:
    if (!n--) {
        goto again;
    } else v.x = - -v.y;
    do {
        switch (n) {
        case 1:
            break;
        }
    } while (++n < 3);
}

void f() {}
"""


def texts(text):
    return [token.text for token in tokenise(text)]


def test_lays_out_as_a_person_would():
    assert tidy("\n".join(texts(LAID_OUT))) == LAID_OUT


def test_wraps_long_lines():
    assert max(map(len, tidy("int a = 1" + " + 1" * 500 + ";").splitlines())) <= 100


def test_keeps_the_tokens_of_any_text():
    chance = random.Random(0)
    alphabet = [*"+-*/&<>=.#:;,(){}[]?'\"\\\n", "a", "1", "1e", "int", "if", " "]
    for _ in range(500):
        text = "".join(chance.choices(alphabet, k=20))
        assert texts(tidy(text)) == texts(text)
