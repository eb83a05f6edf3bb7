"""The suite that docs/compare.md shows, under asv itself."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "compare.md"


@pytest.mark.usefixtures("timing_host", "x86_host")
def test_asv_records_a_loop_and_a_long_call_even_on_a_busy_host(quickly, tmp_path):
    pytest.importorskip("asv")
    if not (shutil.which("git") and shutil.which("cc")):
        pytest.skip("it needs git and cc")
    source = (
        "double dot(long n, double *x, double *y) { double s = 0; while (n--) s += *x++ * *y++; return s; }"
    )
    library = tmp_path / "libkernels.so"
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True
    )

    section = PAGE.read_text().partition("## Tracking cycles with asv")[2]
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks" / "__init__.py").touch()
    (tmp_path / "benchmarks" / "cycles.py").write_text(re.search(r"```python\n(.*?)```", section, re.S)[1])
    (tmp_path / "asv.conf.json").write_text(
        json.dumps({"version": 1, "repo": ".", "environment_type": "virtualenv", "branches": ["HEAD"]})
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"HOME": str(tmp_path), "KERNELS": str(library)}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run("git", "init")
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "--allow-empty",
        "-m",
        "Start",
    )
    run(sys.executable, "-m", "asv", "machine", "--yes")
    run(
        sys.executable,
        "-m",
        "asv",
        "run",
        "--python=same",
        "--show-stderr",
        "--set-commit-hash",
        run("git", "rev-parse", "HEAD").strip(),
    )

    suite = json.loads((tmp_path / "results" / "benchmarks.json").read_text())
    (saved,) = (path for path in tmp_path.glob("results/*/*.json") if path.name != "machine.json")
    results = json.loads(saved.read_text())["results"]
    assert set(results) == {"cycles.Dot.track_loop", "cycles.Dot.track_call_in_dram"}
    for name, ((cycles,), *_) in results.items():
        assert suite[name]["unit"] == "cycles per element"
        assert 0 < cycles < 1000
