import subprocess
import sys

import pytest

import roofbench as rb

HEAVY = {"polars", "matplotlib", "plotly", "google.protobuf", "dask", "distributed", "iced_x86", "capstone"}
HEAVY |= {"rich", "roofbench.chakra", "roofbench._readers", "roofbench._classify"}


def heavy_modules_after(statement):
    program = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {statement}"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1].split()
    assert "roofbench" in loaded
    return HEAVY.intersection(loaded)


@pytest.mark.parametrize(
    "statement", ["import roofbench", "from roofbench._cli import main; main(['--help'])"]
)
def test_starting_loads_no_heavy_library(statement):
    assert heavy_modules_after(statement) == set()


def test_a_page_is_written_without_matplotlib(tmp_path):
    arguments = ["plot", "h100-sxm", "-o", str(tmp_path / "x.html")]
    loaded = heavy_modules_after(f"from roofbench._cli import main; main({arguments})")
    assert loaded & {"plotly", "matplotlib", "polars"} == {"plotly"}


def test_a_table_is_classified_without_the_other_readers(tmp_path):
    (tmp_path / "in.csv").write_text("flops,bytes,seconds\n1,1,1\n")
    statement = f"import roofbench; roofbench.classify_table({str(tmp_path / 'in.csv')!r}, 'tpu-v4', 'bf16')"
    assert heavy_modules_after(statement) == {"polars", "roofbench._readers", "roofbench._classify"}


def test_a_block_is_timed_without_polars(timing_host, sample):
    statement = f"from roofbench._cli import main; main(['time', '{sample.nop}', '--budget', '0.01'])"
    assert "polars" not in heavy_modules_after(statement)


def test_names_that_load_on_first_use_are_like_the_others():
    assert [name for name in rb.__all__ if name not in dir(rb) or not getattr(rb, name)] == []
    assert not hasattr(rb, "classify_tables")


def test_every_listed_command_loads(cli):
    listed = [line.split()[0] for line in cli("--help").stdout.partition("Commands:\n")[2].splitlines()]
    assert {"demo", "time", "classify", "trace"} <= set(listed)
    for name in listed:
        # A command's stand-in has no description between its usage and its options.
        assert not cli(name, "--help").stdout.split("\n\n")[1].startswith("Options"), name
