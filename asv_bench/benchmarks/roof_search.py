"""Are the roofs upper bounds, and tight ones? A seeded search looks for the block that gets highest.

It mixes widths, arithmetic, loads and stores at random, times the blocks under `host-1`, and mutates the best
ones under each roof.
"""

import os
import random
import shutil
import statistics
import sys
import tempfile
import warnings
from itertools import cycle
from typing import NamedTuple
from unittest import mock

from asv_runner.benchmarks.mark import SkipNotImplemented

import roofbench as rb

from .blocks import clean_share, figure, measured
from .common import QUICK
from .judging import SHARE, context, lower_is_better

SEED = 1
GENERATIONS, POPULATION, PARENTS = (1, 12, 1) if QUICK else (8, 150, 3)
MEASUREMENTS = 1 if QUICK else 20  # In a busy phase, several runs complete the model.
MODES = ("unroll", "loop")
REGISTERS = {"avx2": ["xmm", "ymm"], "avx512": ["xmm", "ymm", "zmm"]}
BYTES = {"xmm": 16, "ymm": 32, "zmm": 64}
# A block repeats its mix this often, so that the FMAs go evenly round as many accumulators.
REPEATS = 12


class Mix(NamedTuple):
    suffix: str
    fma_register: str
    add_register: str
    load_register: str
    store_register: str
    fmas: int
    adds: int
    multiplies: int
    loads: int
    stores: int
    fmas_load: bool
    span: int
    """The bytes that the loads go round, and the stores too."""

    def assembly(self):
        accumulators, lines = cycle(range(REPEATS)), []
        loads = cycle(range(0, self.span, BYTES[self.load_register]))
        stores = cycle(range(0, self.span, BYTES[self.store_register]))
        factors = cycle(range(0, self.span, BYTES[self.fma_register]))
        fma, add = self.fma_register, self.add_register
        for _ in range(REPEATS):
            for turn in range(max(self.fmas, self.adds, self.multiplies, self.loads, self.stores)):
                if turn < self.fmas:
                    factor = f"[rsi+{next(factors)}]" if self.fmas_load else f"{fma}15"
                    lines.append(f"vfmadd231{self.suffix} {fma}{next(accumulators)}, {fma}14, {factor}")
                if turn < self.adds:
                    lines.append(f"vadd{self.suffix} {add}12, {add}14, {add}15")
                if turn < self.multiplies:
                    lines.append(f"vmul{self.suffix} {add}12, {add}14, {add}15")
                if turn < self.loads:
                    lines.append(f"vmovups {self.load_register}13, [rsi+{next(loads)}]")
                if turn < self.stores:
                    lines.append(f"vmovups [rdi+{next(stores)}], {self.store_register}15")
        return "\n".join(lines)


# On Zen 4, these two outrun what 512-bit loads and stores, and FMAs alone, can do.
KNOWN_MIXES = [
    Mix("pd", *["ymm"] * 4, fmas=0, adds=0, multiplies=0, loads=2, stores=1, fmas_load=False, span=64),
    Mix("pd", *["ymm"] * 4, fmas=1, adds=1, multiplies=0, loads=0, stores=0, fmas_load=False, span=64),
]


def choices(isa):
    registers, counts = REGISTERS[isa], [0, 0, 1, 2, 3, 4]
    return Mix(["pd", "ps"], *[registers] * 4, *[counts] * 5, [False, True], [64, 256, 1024])


def complete_model():
    """`host-1` as repeated commands would get it, with the user's cache left alone."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, ROOFBENCH_CACHE_DIR=cache):
        for runs in range(1, MEASUREMENTS + 1):
            with warnings.catch_warnings(action="ignore", category=rb.MeasurementWarning):
                model = rb.load_model("host-1")
            if not model.metadata["shared_ceilings"]:
                return model, runs
    return model, MEASUREMENTS


def shares_of_roofs(row, model):
    """A block of FMAs lies under their ceiling, and also shows how tight the one above it is."""
    if not (row["flops"] and row["distance_to_ridge"] <= 1):
        return {"bandwidth" if row["bytes_stored"] else "loads": row["efficiency"]}
    if row["flop_kind"] != "fma":
        return {"compute": row["efficiency"]}
    ceilings, precision = model.metadata["ceilings"], "fp64" if row["fp64_flops"] else "fp32"
    lower = ceilings[f"{precision}_fma"]["per_cycle"] / ceilings[precision]["per_cycle"]
    return {"FMAs": row["efficiency"], "compute": lower * row["efficiency"]}


def search():
    if not shutil.which("as") and not shutil.which("llvm-mc"):
        raise SkipNotImplemented("no assembler is on PATH")
    model, runs = complete_model()
    if model.metadata["isa"] not in REGISTERS:
        raise SkipNotImplemented("this processor lacks AVX2 or FMA")
    generator, options = random.Random(SEED), choices(model.metadata["isa"])
    tried, found, shares, timed = set(), {}, [], 0

    def random_mix():
        return Mix(*map(generator.choice, options))

    def mutated(mix):
        names = generator.sample(Mix._fields, generator.randint(1, 3))
        return mix._replace(**{name: generator.choice(getattr(options, name)) for name in names})

    for _ in range(GENERATIONS):
        parents = [mix for own in found.values() for _, mix in sorted(own)[-PARENTS:]]
        mixes = [
            mutated(generator.choice(parents)) if parents and index % 4 else random_mix()
            for index in range(POPULATION)
        ]
        mixes += KNOWN_MIXES
        texts = {text: mix for mix in mixes if (text := mix.assembly()) and text not in tried}
        tried.update(texts)
        blocks = [rb.assemble(text, syntax="intel")[0].hex for text in texts]
        for mode in MODES:
            table = rb.time_table(blocks, model=model, mode=mode)
            shares.append(clean_share())
            for mix, row in zip(texts.values(), table.iter_rows(named=True), strict=True):
                if row["status"] == "ok":
                    timed += 1
                    for roof, share in shares_of_roofs(row, model).items():
                        found.setdefault(roof, []).append((share, mix))
    if not found:
        raise SkipNotImplemented("no block was timed on an unshared core")
    best = {roof: max(own) for roof, own in found.items()}
    for roof, (efficiency, mix) in best.items():
        print(f"{roof}: {efficiency:.3f} by {mix}", file=sys.stderr)
    return {
        "highest": max(best.values())[0],
        "best_under_loosest_roof": min(best.values())[0],
        "ok": timed / len(tried) / len(MODES),
        "blocks": len(tried),
        "measurements": runs,
        "clean_share": statistics.mean(shares),
        "model_clean_share": model.metadata["clean_share"],
    }


class Search:
    timeout = 900

    def setup_cache(self):
        return measured(search)

    track_highest = figure("highest", lower_is_better("share of the roof"), "0.9 to 1.03")
    track_best_under_loosest_roof = figure("best_under_loosest_roof", SHARE, "0.9")
    track_context_ok = figure("ok", context("share"))
    track_context_blocks = figure("blocks", context("blocks"))
    track_context_measurements = figure("measurements", context("runs"))
    track_context_clean_share = figure("clean_share", context("share"))
    track_context_model_clean_share = figure("model_clean_share", context("share"))
