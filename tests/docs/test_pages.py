"""Every example of the README and the docs runs, and every link leads somewhere."""

import platform
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import roofbench as rb

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Other people's programs, and what builds or tests roofbench itself.
NOT_OURS = re.compile(
    r"(\w+=\S+ )*(make|pip|uv|git|cd|ncu|likwid-perfctr|rocprof-compute|mpirun|asv|dask|cibuildwheel|cmake) "
)
TIMES = re.compile(
    r"roofbench (run|time|compare|measure|doctor|demo)"
    r"|rb\.(profile|time_|explain|compare|iter_block|measure_|assemble|read_blocks)"
    r"|\bhost\b|^cc "
)
SCHEDULER = "tcp://HOST:8786"


def examples(page):
    return re.findall(r"^```(sh|python|json)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def why_timing_is_skipped(request):
    if platform.machine() != "x86_64" or not shutil.which("cc"):
        return "they need x86-64 and a C compiler"
    try:
        request.getfixturevalue("timing_host")
    except pytest.skip.Exception as skipped:
        return str(skipped)
    return None


def cluster_address(stack):
    distributed = pytest.importorskip("distributed")
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = distributed.LocalCluster(
        n_workers=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=options, silence_logs=100
    )
    return stack.enter_context(cluster).scheduler_address


def run_shell(code):
    finished = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], capture_output=True, text=True)
    assert finished.returncode == 0, f"{code}\n{finished.stderr}"


@pytest.mark.filterwarnings("ignore::roofbench.MeasurementWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples(page, workspace, request):
    samples = dict.fromkeys(["intensities", "achieved", "next_intensities", "next_achieved"], np.ones(3))
    names = {"rb": rb, "model": rb.presets.rtx_4090(), **samples}
    no_timing, skipped = why_timing_is_skipped(request), 0
    with ExitStack() as stack:
        address = cluster_address(stack) if SCHEDULER in page.read_text() else SCHEDULER
        for language, text in examples(page):
            code = text.replace(SCHEDULER, address)
            if language == "json":
                Path("example.json").write_text(code)
                (rb.load_model if "peak_compute" in code else rb.chakra.read)("example.json")
            elif language == "python" and no_timing and TIMES.search(code):
                skipped += 1
            elif language == "python":
                exec(compile(code, page.name, "exec"), names)
            elif "SIM" not in code:
                lines = [line for line in code.replace("\\\n", " ").splitlines() if not NOT_OURS.match(line)]
                kept = [line for line in lines if not (no_timing and TIMES.search(line))]
                skipped += len(lines) - len(kept)
                run_shell("\n".join(kept))
    if skipped:
        pytest.skip(f"all ran but {skipped} that time code: {no_timing}")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
