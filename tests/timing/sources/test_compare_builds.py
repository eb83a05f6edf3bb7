import json

import pytest

import roofbench as rb

LOOP = ".intel_syntax noprefix\n1: {}; add rsi, 8; cmp rsi, rdi; jne 1b\n"


def test_two_files_of_assembly(assembler, cli, tmp_path):
    old, new = tmp_path / "old.s", tmp_path / "new.s"
    old.write_text(LOOP.format("imul rax, [rsi]"))
    new.write_text(LOOP.format("imul rax, [rsi]; imul rax, rcx; imul rax, rcx"))
    done = cli("compare", old, new, "--fail-over", "5%", "--json", "--budget", "0.1")
    (row,) = json.loads(done.stdout)["rows"]
    assert row["unit"] == "cycles per element"
    assert (done.status, row["verdict"]) in ((1, "slower"), (0, "inconclusive"))
    assert "noisy" in (row["flags"] or "") or row["ratio"] == pytest.approx(3, rel=0.1)


def test_unchanged_code_is_the_same_however_noisy_the_host(compiled):
    builds = [compiled(name, "-O2 -shared -fPIC") for name in ("old.so", "new.so")]
    frame = rb.compare(*builds, budget=0.005).drop_nulls("ratio")
    assert len(frame) == 3
    assert (set(frame["verdict"]), set(frame["ratio"])) == ({"same"}, {1})


def test_a_vectorised_build_is_judged_by_its_main_loop(compiled):
    builds = [compiled(f"{level}.so", f"-{level} -shared -fPIC") for level in ("O1", "O3")]
    (row,) = rb.compare(*builds, symbol="saxpy", budget=0.02).to_dicts()
    assert rb.read_blocks(builds[1], symbol="saxpy")[0].name == row["new_name"]
    assert (row["old_flops"], row["new_flops"]) == (2, 2)
