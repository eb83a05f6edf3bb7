"""What a block's result says of the monitor's verdict. The stopping rule itself has its tests in C."""

import random
from types import SimpleNamespace

import pytest

import roofbench as rb
from roofbench._blocks.case import UNSTEADY, Case
from roofbench._blocks.settings import Job, Settings
from roofbench._code.isa.native import decoded
from roofbench._native import core

pytestmark = pytest.mark.usefixtures("timing_host")
MONITOR = SimpleNamespace(cpu=0, host="host", cpu_name="cpu", lacks_store_bypass=False)


def result(code, verdict, effort=core.FULL_EFFORT, **fields):
    usual = {
        "flags": (),
        "pages": 0,
        "copies": (200, 800),
        "clock": "tsc",
        "multiply_latency": 3,
        "rounds": 5,
    }
    usual |= {
        "cycles": 3,
        "uncertainty": 0.1,
        "sampling_seconds": 1,
        "shared_seconds": 0.9,
        "drop_cause": None,
    }
    case = Case(0, bytes.fromhex(code), Job(code, Settings(), effort=effort))
    return case.take(SimpleNamespace(verdict=verdict, **usual | fields), MONITOR)


def test_a_settled_block_is_ok(sample):
    timing = result(sample.nop, "settled")
    assert (timing.status, timing.detail, timing.cycles, timing.conditions.clean_share) == ("ok", "", 3, 0.1)


@pytest.mark.parametrize(
    ("verdict", "fields", "words"),
    [
        ("too_few_rounds", {}, "only 5 clean rounds were taken within the budget"),
        ("rough", {"effort": core.FIRST_FIGURE}, "within the deadline"),
        ("known_blocks_wrong", {}, "known figures"),
        ("clock_too_coarse", {}, "too coarse"),
        ("unsteady", {}, "changes from one round to the next"),
        ("out_of_budget", {}, "the budget ran out"),
        ("never_clean", {}, "shared whenever it was timed"),
        ("never_clean", {"drop_cause": "drift"}, "known figures read wrong"),
        ("never_clean", {"drop_cause": "other_core"}, "kind of core"),
    ],
)
def test_every_other_verdict_is_noisy_and_says_why(sample, verdict, fields, words):
    timing = result(sample.nop, verdict, **fields)
    assert timing.status == "noisy"
    assert words in timing.detail


def test_no_figure_is_negative(sample):
    assert result(sample.nop, "unsteady", cycles=-1).cycles == 0


@pytest.mark.parametrize(
    ("text", "cycles"),
    [
        ("imul rax, rax", 3),
        ("imul eax, ebx; add eax, ecx; mov edx, eax; imul eax, edx, 5", 7),
        ("imul rax, rax; imul rbx, rax", 3),
        ("imul rax, rbx, 3", 0),
        ("imul rax, rax; xor eax, eax", 0),
        ("imul rax, rax; xchg rax, rbx", 0),
        ("imul rax, rax; mov [rbx], rax; mov rax, [rbx]", 0),
        ("imul ax, ax", 0),
        ("add rax, rbx", 0),
    ],
)
def test_only_a_sure_chain_of_multiplies_lets_a_block_finish_on_a_shared_core(asm, text, cycles):
    assert decoded(bytes.fromhex(asm(text))).block.chain_cycles == cycles


def test_long_stores_run_from_the_op_cache_of_zen_5(asm):
    short, long = rb.time_blocks([asm("mov dword ptr [rdi], 1"), asm("mov dword ptr [r15 + 0x9000], 1")])
    is_clean = short.status == "ok" and (long.status == "ok" or long.detail == UNSTEADY)
    if not is_clean or "family 26" not in long.conditions.cpu:
        pytest.skip("this needs a quiet Zen 5, whose op cache delivers two such stores a cycle")
    assert long.cycles == pytest.approx(short.cycles, rel=0.25)


@pytest.mark.parametrize(("visit_spread", "least_coverage"), [(0, 0.93), (0.005, 0.88)])
def test_intervals_cover_the_truth(visit_spread, least_coverage):
    choose = random.Random(0)
    covered = 0
    for _ in range(2000):
        centres = [choose.gauss(1, visit_spread) for _ in range(2)]
        value, uncertainty = core.combine_visits([[choose.gauss(c, 0.01) for _ in range(5)] for c in centres])
        covered += abs(value - 1) <= uncertainty
    assert least_coverage < covered / 2000 < 0.995
