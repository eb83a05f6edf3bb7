"""Counts are exact, and the program does what it would have done."""

import subprocess

import numpy as np
import polars as pl
import pytest

from roofbench._host.topology import choose_cpus, read_topology

pytestmark = pytest.mark.usefixtures("x86_host")

FLOPS = 2 * 1000 * 100_000  # of `work(ROUNDS)`


@pytest.fixture
def unchanged(profile, capfd):
    """Profiles a command, and checks its output and status against a plain run's."""

    def run(*command, **options):
        plain = subprocess.run(command, capture_output=True, text=True, check=False)
        result = profile(command, **options)
        assert (result.returncode, capfd.readouterr().out) == (plain.returncode, plain.stdout)
        return result

    return run


@pytest.mark.parametrize(
    ("case", "multiple"), [("threads", 2), ("forks", 2), ("execs_from_thread", 2), ("first_thread_exits", 2)]
)
def test_two_passes_count_every_thread_and_process(unchanged, build, total, case, multiple):
    result = unchanged(build("processes.c"), case, passes=2)
    assert total(result, "dot", "flops") == pytest.approx(multiple * FLOPS, rel=1e-9)
    assert total(result, "dot", "iterations") == multiple * FLOPS / 2


@pytest.mark.parametrize("flags", [("-no-pie",), ("-static",), ("-O0",)], ids=str)
def test_other_builds(unchanged, build, total, flags):
    assert total(unchanged(build("processes.c", *flags), "plain", passes=2), "dot", "flops") == FLOPS


@pytest.mark.parametrize("case", ["threads", "forks"])
def test_one_run_counts_from_the_first_samples_on(unchanged, build, total, case, sampler):
    result = unchanged(build("processes.c"), case)
    loop = result.rows.filter(function="dot", kind="loop").row(0, named=True)
    assert loop["flops"] == loop["fp64_flops"] == loop["flops_scalar"] == pytest.approx(2 * FLOPS, rel=0.3)
    assert loop["bytes"] == loop["bytes_loaded"] == pytest.approx(8 * loop["flops"])
    assert (loop["arithmetic_intensity"], loop["bound"]) == (pytest.approx(1 / 8), "memory")


def test_exceptions_unwind_through_a_counted_function(unchanged, build, total):
    name = "float shapes::series<float>(long, long&)"
    assert total(unchanged(build("unwinding.cpp")), name, "flops")
    assert total(unchanged(build("unwinding.cpp"), passes=2), name, "fp32_flops") == 1500 * 499 * 200


def test_a_library_is_counted_each_time_that_it_is_loaded(unchanged, build, total):
    one, two = (build("plugin.c", "-shared", "-fPIC", f"-DNAME={name}") for name in ("one", "two"))
    result = unchanged(build("processes.c"), "plugins", one, two, one, passes=2)
    assert [total(result, name, "flops") for name in ("one", "two")] == [2e8, 1e8]


@pytest.mark.parametrize("case", ["inspecting_handler", "recovers_from_faults", "jumps_out_of_handler"])
def test_handlers_see_only_the_original_code(unchanged, build, total, case):
    result = unchanged(build("hazards.c"), case)
    assert 1e7 < total(result, "dot", "flops") < 1e10


def test_signals_cost_no_counts(unchanged, build, total):
    result = unchanged(build("hazards.c"), "inspecting_handler", passes=2)
    assert total(result, "dot", "flops") == pytest.approx(2 * FLOPS, rel=0.02)


@pytest.mark.parametrize("case", ["waits", "forks", "transfers"])
def test_stops_cut_no_system_call_short(unchanged, build, total, case, sampler):
    assert total(unchanged(build("hazards.c"), case), "dot", "flops")


@pytest.mark.parametrize(
    ("case", "reason"),
    [("use_gs", "gs register"), ("filters_calls", "seccomp"), ("limits_memory", "ulimit -v")],
)
def test_a_process_that_counting_could_harm_is_left_alone(unchanged, build, total, case, reason):
    result = unchanged(build("hazards.c"), case)
    assert total(result, "dot", "flops") is None
    assert reason in result.rows.filter(function="dot")["diagnosis"][0]
    assert any("counts are missing" in warning and reason in warning for warning in result.warnings)


def test_a_program_may_take_the_gs_register_over(unchanged, build, total):
    assert total(unchanged(build("hazards.c"), "use_gs_late"), "dot", "flops") == pytest.approx(
        2 * FLOPS, rel=0.6
    )


def test_generated_code_has_a_row_without_counts(unchanged, build, total):
    result = unchanged(build("hazards.c"), "generates_code")
    row = result.rows.filter(name="generated code").row(0, named=True)
    assert (row["kind"], row["flops"]) == ("other", None)
    assert row["share"] > 0.1
    assert total(result, "dot", "flops")


def test_computed_jumps_and_data_in_code_are_left_alone(unchanged, build):
    rows = unchanged(build("hazards.c"), "unsafe_functions").rows
    for function, reason in {"computed_jump": "computed", "with_data": "holds data"}.items():
        own = rows.filter(function=function)
        assert own["instructions"].is_null().all()
        assert "uncounted" in own["flags"][0]
        assert reason in own["diagnosis"][0]


def test_flags_the_red_zone_and_unusual_instructions_survive(unchanged, build, total):
    unchanged(build("hazards.c"), "odd_functions")
    result = unchanged(build("hazards.c"), "odd_functions", passes=2)
    assert total(result, "odd_instructions", "instructions") == 23 * 4_000_000 + 5
    assert total(result, "odd_instructions", "bytes_stored") == (100 + 8 + 4 + 8) * 4_000_000 + 8
    assert total(result, "wrapping", "instructions") == (300 + 200 + 8) * 1_000_000 + 2


def test_a_loop_that_never_ends_is_counted(profile, build, total, capfd):
    result = profile([build("hazards.c"), "exits_mid_loop"])
    assert total(result, "forever", "iterations") == pytest.approx(int(capfd.readouterr().out), rel=0.3)


def test_passes_that_do_different_work_say_so(profile, build, tmp_path):
    result = profile([build("processes.c"), "grows", tmp_path / "seen"], passes=2)
    assert "passes_differ" in result.rows.filter(function="dot", kind="loop")["flags"].item()
    assert any("different work" in warning for warning in result.warnings)


@pytest.mark.parametrize("level", ["l1", "l2", "dram"])
def test_a_triads_footprint_chooses_its_level(profile, build, level):
    caches = {f"l{number}": own[0].size for number, own in read_topology(choose_cpus(1)).caches.items()}
    size = 3 * max(caches.values(), default=1 << 30) if level == "dram" else caches.get(level, 1 << 40) // 2
    if size > 1 << 30:
        pytest.skip("this level is not reported, or would take too much memory")
    row = (
        profile([build("processes.c"), "streams", str(size)]).rows.filter(function="triad").row(0, named=True)
    )
    assert row["footprint_bytes"] == pytest.approx(size, rel=0.3)
    assert row["bound_level"] == level


def test_numpy_in_a_callable(profile):
    a = np.ones((500, 500), np.float32)

    def products():
        for _ in range(60):
            a @ a

    rows = profile(products, passes=2).rows
    assert rows["flops"].sum() == pytest.approx(60 * 2 * 500**3, rel=0.02)
    hottest = rows.filter(pl.col("flops") > 0).sort("flops").row(-1, named=True)
    assert hottest["fp32_flops"] == hottest["flops"] > hottest["flops_scalar"]
