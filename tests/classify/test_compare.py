"""Saved results have fixed figures, so their verdicts are exact."""

import json
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest

import roofbench as rb

SAVED = Path(__file__).parents[1] / "surface" / "saved"
MODEL = rb.RooflineModel("core", {"fp64": 5e10}, {"l1": 2e11, "dram": 1e10}, metadata={"clock_hertz": 3e9})
pytestmark = pytest.mark.filterwarnings("ignore:.*single sample")
# Loops that add doubles: one at a time, four at a time, and from two arrays at once. The last only stores.
SCALAR, VECTOR, TWO_ROWS, FILL = (
    "f20f58064883c608",
    "c5fd58064883c620",
    "f20f5806f20f58024883c6084883c208",
    "4889074883c708",
)


def timings(*rows, **conditions):
    same = {
        "status": "ok",
        "uncertainty": 0.01,
        "host": "a",
        "cpu": "b",
        "core": 0,
        "clock": "tsc",
        "flags": "",
    }
    same |= {"mode": "loop", "memory": "separate", "tolerance": 0.02, "start": "separate"} | conditions
    return pl.DataFrame(
        [{"name": name, "hex": code, "cycles": float(cycles), **same} for name, code, cycles in rows]
    )


def verdicts(old, new, **options):
    frame = rb.compare(old, new, **options)
    return frame.select("name", pl.col("ratio").round(3), "verdict").rows()


@pytest.fixture
def x86(x86_host):
    pytest.importorskip("iced_x86")


def test_fewer_cycles_for_less_work_is_a_slowdown(x86):
    old = timings(("dot+0x10", SCALAR, 3), ("dot+0x40", VECTOR, 4))
    frame = rb.compare(old, timings(("dot.constprop.0+0x10", SCALAR, 3)))
    assert frame.select("name", "old", "new", "unit", "ratio", "verdict", "old_name").rows() == [
        ("dot", 1, 3, "cycles per element", 3, "slower", "dot+0x40")
    ]


def test_loops_pair_by_their_task_and_the_rest_are_listed(x86):
    old = timings(("f+0x10", FILL, 1), ("f+0x40", SCALAR, 3), ("gone+0x8", SCALAR, 3))
    assert verdicts(old, timings(("f+0x20", VECTOR, 3), ("f+0x60", FILL, 1))) == [
        ("f #1", 1, "same"),
        ("f #2", 0.25, "faster"),
        ("gone", None, None),
    ]


@pytest.mark.parametrize(
    "new",
    [
        timings(("f+0x8", TWO_ROWS, 6)),
        timings(("f+0x8", VECTOR, 24), flags="makes_calls"),
        timings(("f+0x8", SCALAR, 6), uncertainty=2.0, status="noisy"),
    ],
)
def test_doubtful_loops_get_no_verdict(x86, new):
    assert verdicts(timings(("f+0x8", SCALAR, 3)), new) == [("f", 2, "inconclusive")]


def test_a_files_blocks_pair_by_their_code_and_other_hosts_are_warned_of(x86):
    old = timings(("a.hex", "90", 1), ("a.hex", "480fafc0", 3), mode="unroll")
    new = timings(("b.hex", "480fafc0", 4), ("b.hex", "90", 1), mode="unroll", cpu="c")
    with pytest.warns(rb.InputWarning, match="differ in their cpu: b against c"):
        assert verdicts(old, new) == [("90", 1, "same"), ("480fafc0", 1.333, "slower")]


@pytest.mark.parametrize(
    "name", ["timings.csv", "timings.parquet", "profile.csv", "profile.json", "samples.csv", "samples.jsonl"]
)
def test_a_released_file_is_not_different_from_itself(name):
    assert set(rb.compare(SAVED / name, SAVED / name)["verdict"]) - {"inconclusive"} == {"same"}


def test_profiles_go_by_function():
    old = pl.read_csv(SAVED / "profile.csv").with_columns(samples=1000)
    slower = old.with_columns(
        pl.col("seconds") * pl.when(pl.col("function") == "dot").then(2).otherwise(1.05)
    )
    found = dict(rb.compare(old, slower).select("name", "verdict").rows())
    assert found.pop("dot") == "slower"
    assert "same" not in found.values()


def samples(**times):
    rows = [
        {"kernel": name, "flops": 1e6, "bytes": 1e6, "t (ms)": float(each)}
        for name, own in times.items()
        for each in own
    ]
    return pl.DataFrame(rows)


@pytest.mark.parametrize("is_classified", [False, True])
def test_tables(cli, tmp_path, is_classified):
    old = samples(steady=[1, 1.001, 1], worse=[2], wild=[1, 3, 2], gone=[1])
    new = samples(steady=[1, 1, 1.002], worse=[3], wild=[2, 4, 3], added=[1])
    paths = tmp_path / "old.csv", tmp_path / "new.parquet"
    if is_classified:
        rb.classify_table(old, MODEL, output=paths[0])
        rb.classify_table(new, MODEL, output=paths[1])
    else:
        old.write_csv(paths[0])
        new.write_parquet(paths[1])
    assert verdicts(*paths) == [
        ("steady", 1, "same"),
        ("worse", 1.5, "slower"),
        ("wild", 1.5, "inconclusive"),
        ("gone", None, None),
        ("added", None, None),
    ]
    failed = cli("compare", *paths, "--fail-over", "5%", "-o", tmp_path / "out.json")
    assert failed.status == 1
    assert "Only in the old: gone\nOnly in the new: added" in failed.stdout
    assert "not failed: wild\nfailed: slower by over 5%: worse" in failed.stderr
    assert json.loads((tmp_path / "out.json").read_text())["rows"][1]["old"] == pytest.approx(0.002)
    assert cli("compare", *paths, "--fail-over", "60%").status == 0


def test_arrows_join_old_and_new(tmp_path):
    frame = rb.compare(samples(a=[4], b=[1]), samples(a=[1], c=[1]))
    arrows = [each for each in rb.plot(MODEL, frame).axes[0].texts if not each.get_text()]
    assert [(each.xyann, each.xy) for each in arrows] == [
        (pytest.approx((1, 2.5e8)), pytest.approx((1, 1e9)))
    ]


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        ("timings.csv", {}, "holds samples, but .* holds timed blocks"),
        ("samples.csv", {"symbol": "f"}, "two builds"),
        ("samples.csv", {"output": SAVED / "samples.csv"}, "input"),
        ("samples.csv", {"tolerance": 5}, "tolerance"),
    ],
)
def test_refusals(new, options, message):
    with pytest.raises(rb.InputError, match=message):
        rb.compare(SAVED / "samples.csv", SAVED / new, **options)


def assembled(text):
    if not shutil.which("as") or sys.platform != "linux":
        pytest.skip("this needs Linux and GNU as")
    return rb.assemble(f"1: {text}; jne 1b", syntax="intel")[0]


def test_a_narrow_loop_beside_a_wide_one_is_compared_if_it_does_other_work(x86):
    wide = ("f+0x8", assembled("vmulpd ymm0, ymm1, [rsi]; add rsi, 32").hex, 1)
    for before, after in (("addsd", "divsd"), ("mulsd", "vmulsd xmm0,")):
        old, new = (assembled(f"{each} xmm0, [rsi]; add rsi, 8").hex for each in (before, after))
        assert (4, "slower") in [
            row[1:] for row in verdicts(timings(wide, ("f+0x40", old, 3)), timings(wide, ("f+0x40", new, 12)))
        ]


@pytest.mark.parametrize(
    ("text", "elements"),
    [
        ("mov rax, [rbp-16]; add rax, [rbp-32]; movzx eax, byte ptr [rax]; add qword ptr [rbp-16], 1", 1),
        (
            "mov eax, [rbp-4]; cdqe; shl rax, 3; add rax, [rbp-32]; addsd xmm0, [rax]; add dword ptr "
            "[rbp-4], 2",
            2,
        ),
        ("vpackuswb ymm0, ymm1, ymm2; vmovdqu [rdi], ymm0; add rdi, 32", 32),
        ("vpshufd ymm0, ymm1, 216; vpunpcklqdq ymm0, ymm0, ymm2; vmovdqu [rdi], ymm0; add rdi, 32", 8),
    ],
)
def test_elements_of_unoptimised_and_narrowing_loops(x86, text, elements):
    assert assembled(text).elements == elements


def test_a_loop_without_arrays_that_may_be_unrolled_gets_no_verdict(x86):
    once, often, slower = (
        assembled(f"{work}dec rdi").hex
        for work in ("imul rax, rax; ", "imul rax, rax; " * 4, "popcnt rax, rax; ")
    )
    assert verdicts(timings(("f+0x8", once, 3)), timings(("f+0x8", often, 12))) == [("f", 4, "inconclusive")]
    assert verdicts(timings(("f+0x8", once, 3)), timings(("f+0x8", slower, 12))) == [("f", 4, "slower")]


def test_a_sweep_over_sizes_is_no_noise_and_a_bad_row_is_named():
    sweep = pl.DataFrame(
        {"name": ["a"] * 3, "flops": [1e9, 1e10, 1e11], "bytes": 1e9, "seconds": [1.0, 10, 100]}
    )
    assert verdicts(sweep, sweep.with_columns(pl.col("seconds") * 2)) == [("a", 2, "slower")]
    with pytest.warns(rb.InputWarning, match="row 1 is left out: .*negative"):
        verdicts(sweep, sweep.with_columns(pl.col("seconds") - 2))
