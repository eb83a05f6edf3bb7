import os
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from roofbench._cli import main

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def corpus():
    root = os.environ.get("ROOFBENCH_CORPUS")
    if not root:
        pytest.skip("ROOFBENCH_CORPUS does not name the folder of public data")
    return Path(root)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a roofbench command in this process."""
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """No test reads or replaces the user's measured models."""
    folder = tmp_path_factory.getbasetemp() / f"cache-{os.urandom(8).hex()}"
    monkeypatch.setenv("ROOFBENCH_CACHE_DIR", str(folder))
    return folder
