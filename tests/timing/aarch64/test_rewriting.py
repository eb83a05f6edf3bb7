"""The variants that explain a block, which can be built and checked on any host."""

import pytest

import roofbench as rb
from roofbench._code.isa.native import decoded
from roofbench._code.isa.rewriting import Unit, rewriter_for
from roofbench._code.isa.variants import Variants

pytestmark = pytest.mark.usefixtures("gnu_as")
LOOP = """
1:  ldp q1, q2, [x1], #32
    ldr q3, [x2, x4]
    fmla v0.2d, v1.2d, v3.2d
    zip1 v5.4s, v2.4s, v3.4s
    fmul v5.4s, v5.4s, v6.s[1]
    fdiv d7, d1, d2
    madd x5, x5, x6, x7
    str q5, [x3, #16]!
    add x4, x4, #16
    cmp x4, x0
    b.ne 1b
"""


@pytest.fixture
def variants():
    code = decoded(bytes.fromhex(rb.assemble(LOOP)[0].hex))
    return Variants(code, rewriter_for(code), b"")


def test_units_and_chains(variants):
    assert {unit: variants.users([unit]) for unit in Unit} == {
        "load": [0, 1],
        "floating_point": [2, 4],
        "shuffle": [3],
        "divide": [5],
        "multiply": [6],
        "store": [7],
        "integer": [8, 9],
    }
    assert {(2,), (6,)} <= set(variants.chains)


def test_renamed_copies_keep_their_instructions_and_lose_their_chains(variants):
    code, copies = variants.unchained()
    mnemonics = [text.split()[0] for _, text in decoded(code).listing]
    assert mnemonics == [line.removeprefix("1:").split()[0] for line in LOOP.splitlines()[1:-1]] * copies
    assert decoded(code).block
    assert decoded(code).chain.cycles / copies < 1.5


def test_a_removed_producer_becomes_a_move(variants):
    assert decoded(variants.without([3])).listing[3][1] in ("mov v5.16b, v2.16b", "mov v5.16b, v3.16b")


def test_width_and_elements():
    loop = rb.assemble("1: ldr q1, [x1], #16\n fadd v0.4s, v0.4s, v1.4s\n cmp x1, x0\n b.ne 1b")[0]
    assert (loop.vector_bits, loop.elements) == (128, 4)
