"""A test may check a bottleneck only if one was found, since a busy core gives `unknown`."""

import json
import pickle
import random

import polars as pl
import pytest

import roofbench as rb
from roofbench._base.status import NotTimeableError
from roofbench._blocks.explain import inquiry
from roofbench._blocks.explain.rule import FULL, ranked
from roofbench._blocks.settings import JobMaker
from roofbench._code.isa.native import decoded
from roofbench._code.isa.rewriting import Unit, rewriter_for
from roofbench._code.isa.variants import Variants

pytestmark = pytest.mark.usefixtures("assembler")
FNV = "1: movzx edx, byte ptr [rsi]; add rsi, 1; xor rax, rdx; imul rax, rcx; cmp rsi, rdi; jne 1b"


def variants_of(text):
    (block,) = rb.assemble(text, syntax="intel")
    code = decoded(bytes.fromhex(block.hex))
    return Variants(code, rewriter_for(code), bytes.fromhex(block.closing_branch) if block.is_loop else None)


def listed(code):
    return [text for _, text in decoded(code).listing]


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("imul rax, [rsi]", {"multiply", "load"}),
        ("add [rdi], eax", {"integer", "load", "store"}),
        ("vsqrtpd ymm0, ymm1", {"divide"}),
        ("vpshufb xmm0, xmm1, xmm2", {"shuffle"}),
        ("paddd xmm0, xmm1", {"floating_point"}),
        ("vbroadcastss ymm0, dword ptr [rsi]", {"load"}),
        ("push rax", {"store"}),
        ("xor eax, eax", set()),
        ("mov rax, rbx", set()),
    ],
)
def test_units(text, units):
    assert {unit for unit in Unit if variants_of(text).users([unit])} == units


@pytest.mark.parametrize(
    ("text", "chains"),
    [
        (FNV, [(2, 3), (1,)]),
        ("movsd xmm0, [rdi]; mulsd xmm0, xmm1; movsd [rdi+8], xmm0; add rdi, 8", [(0, 1, 2), (3,)]),
        ("movsd xmm0, [rdi]; mulsd xmm0, xmm1; movsd [rdi], xmm0; add rdi, 8", [(3,)]),
        ("mov rax, [rax]; add rbx, [rax+8]", [(0,), (1,)]),
        ("vmulpd ymm0, ymm1, ymm2", []),
    ],
)
def test_chains_pass_through_registers_and_memory(text, chains):
    assert variants_of(text).chains == chains


def test_a_loops_count_stays_in_its_front_end():
    variants = variants_of(FNV)
    assert variants.loop_control == {1, 4}
    assert [text.split()[0] for text in listed(variants.front_end())] == ["mov", "add", "mov", "mov", "cmp"]


def test_a_removed_producer_leaves_no_new_chain():
    variants = variants_of("vmovupd ymm0, [rsi]; vmulpd ymm0, ymm0, ymm1; vmovupd [rdi], ymm0")
    assert listed(variants.without([0]))[0] == "vmovaps ymm0, ymm1"
    assert decoded(variants.without([0])).chain.cycles == 0


def test_a_removed_link_leaves_the_rest_of_its_chain():
    variants = variants_of("vmulpd ymm1, ymm3, ymm0; vaddpd ymm0, ymm1, ymm2")
    assert listed(variants.without([0])) == ["vmovaps ymm1, ymm0", "vaddpd ymm0, ymm1, ymm2"]


def test_every_variant_of_real_blocks_is_a_block(corpus):
    blocks = random.Random(0).sample((corpus / "blocks/applications-5000.hex").read_text().split(), 150)
    made = 0
    for code in (decoded(bytes.fromhex(block)) for block in blocks):
        try:
            assert code.block
        except NotTimeableError:
            continue
        variants = Variants(code, rewriter_for(code), None)
        assert [*map(len, decoded(variants.front_end()).instructions)] == [*map(len, code.instructions)]
        renamed = [
            each[0] for each in (variants.unchained(), *(variants.only([unit]) for unit in Unit)) if each
        ]
        for variant in filter(None, [*renamed, *map(variants.chain, variants.chains), variants.without([0])]):
            made += decoded(variant).block.instruction_count > 0
    assert made > 600


def test_a_unit_wins_a_tie_and_an_unfaithful_part_is_ignored():
    kinds = rb.Bottleneck
    alone = {
        kinds.LATENCY: 4,
        kinds.FLOATING_POINT: 3.95,
        kinds.FRONT_END: 3.6,
        kinds.LOAD: 9,
        kinds.STORE: 1,
    }
    assert ranked(alone, 4, FULL) == ["floating_point", "latency", "front_end"]


def scripted(monkeypatch, figures, status=rb.Status.OK):
    """Explains a chain of multiplies that read 3 cycles, when its variants give those figures in turn."""
    answers = iter(figures)

    def timings(_bench, trials, _seconds=None):
        chain = next(answers, None)
        return [
            rb.BlockTiming(
                hex="",
                status=rb.Status.OK,
                cycles=chain if trial.job.block in (b"\x48\x0f\xaf\xc0", "480fafc0") else 0.2 * trial.copies,
            )
            if chain
            else None
            for trial in trials
        ]

    monkeypatch.setattr(inquiry.Bench, "timings", timings)
    base = rb.BlockTiming(hex="480fafc0", status=status, cycles=3, uncertainty=0.01, detail="busy")
    return inquiry.explain_timing(JobMaker()("480fafc0"), base, with_removals=False)


def test_an_answer_needs_a_second_timing_that_agrees(monkeypatch):
    monkeypatch.setattr(inquiry, "_ATTEMPTS", 1)
    assert scripted(monkeypatch, [3, 3]).bottleneck == "latency"
    assert "too busy" in scripted(monkeypatch, [3]).advice
    assert scripted(monkeypatch, [3, 2, 2, 2]).bottleneck == "unknown"
    assert "noisy" in scripted(monkeypatch, [], rb.Status.NOISY).advice


def explained(text):
    found = rb.explain(rb.assemble(text, syntax="intel")[0], budget=0.1)
    if found.bottleneck == "unknown":
        pytest.skip(found.advice)
    return found


def test_a_chain():
    found = explained(FNV)
    assert found.bottleneck == "latency"
    assert [each.text for each in found.instructions if each.on_chain] == ["xor rax, rdx", "imul rax, rcx"]
    assert found.instructions[4].cycles_saved is None
    assert found.instructions[3].cycles_saved in (None, pytest.approx(3, abs=1))
    assert found.lifted_cycles < 0.7 * found.timing.cycles
    assert pickle.loads(pickle.dumps(found)) == found


@pytest.mark.parametrize(
    ("bottleneck", "text"),
    [
        ("divide", "movaps xmm1, xmm0; sqrtsd xmm1, xmm1; movaps xmm2, xmm0; sqrtsd xmm2, xmm2"),
        ("store", "; ".join(f"mov [rdi+{64 * n}], rax" for n in range(8))),
        ("latency", "movsd xmm0, [rdi]; mulsd xmm0, xmm1; movsd [rdi], xmm0"),
    ],
)
def test_known_bottlenecks(bottleneck, text):
    assert explained(text).bottleneck == bottleneck


def test_a_block_without_a_figure():
    found = rb.explain("0f05")
    assert (found.bottleneck, found.timing.status) == ("unknown", "rejected")
    assert "system call" in found.advice
    with pytest.raises(rb.InputError, match="one block"):
        rb.explain(["90"])


def test_the_command(cli, tmp_path):
    options = ["time", "--asm", FNV, "--explain", "--budget", "0.02"]
    assert "saves  chain  instruction" in cli(*options).stdout
    (row,) = json.loads(cli(*options, "--json", "-o", tmp_path / "t.csv").stdout)["rows"]
    assert row["bottleneck"] in ("latency", "unknown")
    assert pl.read_csv(tmp_path / "t.csv")["advice"].to_list() == [row["advice"]]
    assert cli(*options, "--format", "bhive").status == 2


@pytest.mark.parametrize(
    ("bottleneck", "bound"), [("unknown", "dependency"), ("latency", "dependency"), ("divide", "neither")]
)
def test_a_measured_answer_replaces_round_latencies(bottleneck, bound):
    model = rb.RooflineModel("core", {"fp64": 5e10}, {"l1": 2e11}, metadata={"clock_hertz": 3e9})
    row = {"hex": "f20f51c0", "status": "ok", "cycles": 18.0, "uncertainty": 0.1, "bottleneck": bottleneck}
    placed = rb.classify_table(pl.DataFrame([row]), model).rows.collect().row(0, named=True)
    assert (placed["block_bound"], "dependency_chain" in (placed["flags"] or "")) == (
        bound,
        bound == "dependency",
    )
