"""Where the time goes, and what it is called."""

import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest

SOURCES = Path(__file__).parent / "sources"


def top(result):
    return result.rows.filter(pl.col("function").is_not_null()).sort("seconds").row(-1, named=True)


def line_of(source, text):
    return next(at for at, line in enumerate((SOURCES / source).read_text().splitlines(), 1) if text in line)


def test_the_hot_loop_has_its_name_line_and_caller(profile, build, sampler):
    program = build("processes.c")
    result = profile([program, "plain"], count=False)
    row = top(result)
    assert (row["kind"], row["function"], row["caller"], row["threads"]) == ("loop", "dot", "work", 1)
    assert row["name"].startswith("dot+0x")
    assert row["module"] == str(program)
    assert row["source"] == f"{SOURCES / 'work.h'}:{line_of('work.h', 'i < n; i++')}"
    assert result.rows["share"].sum() == pytest.approx(1)
    assert result.rows["flops"].is_null().all()
    assert (result.returncode, result.model) == (0, None)
    assert sampler == "perf" or result.sampler == "ptrace"


def test_the_systems_time_has_a_row_and_sleep_has_none(profile, build, total, sampler, capfd):
    result = profile([build("processes.c"), "in_kernel"], count=False)
    in_program, in_kernel = map(float, capfd.readouterr().out.split()[1:])
    system = result.rows.filter(kind="kernel")["seconds"].item()
    assert result.rows["seconds"].sum() == pytest.approx(in_program + in_kernel, abs=0.05, rel=0.2)
    assert total(result, "dot", "seconds") == pytest.approx(in_program, rel=0.4)
    assert system == pytest.approx(in_kernel, rel=0.4)
    assert result.seconds > in_program + in_kernel + 0.15


def test_a_library_that_takes_anothers_place_keeps_its_own_time(profile, build, total, sampler):
    first, second = (build("plugin.c", "-shared", "-fPIC", f"-DNAME={name}") for name in ("one", "two"))
    result = profile([build("processes.c"), "plugins", first, second], count=False)
    assert 0.3 < total(result, "one", "seconds") / total(result, "two", "seconds") < 3
    assert set(result.rows.filter(function="two")["module"]) == {str(second)}


def stripped(program, folder):
    if not (shutil.which("objcopy") and shutil.which("nm")):
        pytest.skip("binutils is not installed")
    subprocess.run(["objcopy", "--only-keep-debug", program, folder / "bare.debug"], check=True)
    subprocess.run(
        ["objcopy", "-S", "--add-gnu-debuglink=bare.debug", program, "bare"], cwd=folder, check=True
    )
    symbols = subprocess.check_output(["nm", program], text=True).splitlines()
    return folder / "bare", next(int(line.split()[0], 16) for line in symbols if line.endswith(" dot"))


def test_a_separate_debug_file_gives_names_and_lines(profile, build, tmp_path):
    bare, _ = stripped(build("processes.c"), tmp_path)
    row = top(profile([bare, "plain"], count=False))
    assert row["function"] == "dot"
    assert "work.h:" in row["source"]


@pytest.mark.parametrize("flags", [(), ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")])
def test_a_stripped_function_is_named_by_address_and_not_by_another_builds_file(
    profile, build, tmp_path, flags
):
    bare, address = stripped(build("processes.c", *flags), tmp_path)
    shutil.copy(build("processes.c", "-O1"), tmp_path / "bare.debug")
    row = top(profile([bare, "plain"], count=False))
    assert (row["kind"], row["function"], row["source"]) == ("loop", f"bare+{address:#x}", None)


def test_cpp_is_demangled(profile, build):
    assert top(profile([build("unwinding.cpp")], count=False))["function"] == (
        "float shapes::series<float>(long, long&)"
    )


def test_rust_loses_its_hashes():
    from roofbench._code.linked.binutils import demangled, has_binutils

    if not has_binutils():
        pytest.skip("binutils is not installed")
    names = ["_ZN4demo6kernel3run17h0123456789abcdefE", "_RNvCs1234_4demo3run", "plain"]
    assert demangled(names) == {names[0]: "demo::kernel::run", names[1]: "demo::run"}


def test_a_program_with_damaged_tables_still_has_a_profile(profile, build, tmp_path):
    data = bytearray(build("processes.c").read_bytes())
    data[0x28:0x30] = (1 << 40).to_bytes(8, "little")  # where its section headers are
    (damaged := tmp_path / "damaged").write_bytes(data)
    damaged.chmod(0o700)
    result = profile([damaged, "plain"])
    assert result.returncode == 0
    assert result.rows.sort("seconds")["name"][-1] == "unnamed code in damaged"
