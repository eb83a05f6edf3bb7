"""The experiments that explain one block, in order. docs/explain.md has the method."""

from collections.abc import Sequence
from typing import NamedTuple

from roofbench._base.frozen import FrozenDict
from roofbench._base.status import Status
from roofbench._blocks.explain import advice
from roofbench._blocks.explain.experiment import Bench, Trial
from roofbench._blocks.explain.results import Bottleneck, ExplainedInstruction, Explanation
from roofbench._blocks.explain.rule import FULL, LEAST_NAMED, NEARLY_FULL, ranked
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.settings import Job
from roofbench._code.isa.critical import longest_path
from roofbench._code.isa.native import decoded
from roofbench._code.isa.rewriting import Unit, rewriter_for
from roofbench._code.isa.variants import Variants

MAX_INSTRUCTIONS, MAX_REMOVALS = 4096, 256
_MOST_CHAINS, _ATTEMPTS = 4, 4
# Renaming would also take these costs away, and they are no dependencies.
_COSTS_OF_PLACE = {"aliasing", "4k_aliasing", "misaligned", "cache_misses", "fp_assists"}
# The first of each pair runs on some of the ports of the second, so together they can be full sooner.
_SHARING_PORTS = ((Unit.MULTIPLY, Unit.INTEGER), (Unit.SHUFFLE, Unit.FLOATING_POINT), (Unit.STORE, Unit.LOAD))
# These are shares of the block's time.
_AGREEMENT, _CLEAR_GAIN = 0.06, 0.25
_Key = Bottleneck | tuple[Unit, Unit] | tuple[int, ...] | str
_UNCHAINED, _ITSELF, _ALIGNED = "unchained", "itself", "aligned"


class _Finding(NamedTuple):
    bottleneck: Bottleneck
    evidence: dict[_Key, Trial]  # to be timed again
    chain: Sequence[int] = ()
    lifted: float | None = None


def explain_timing(
    job: Job,
    timing: BlockTiming,
    *,
    workers: int | None = None,
    ends_at: float | None = None,
    with_removals: bool = True,
) -> Explanation:
    """`timing` is that of the job. If it is noisy, the block is timed again, and the result holds that."""
    if timing.cycles is None:
        return Explanation(timing=timing, advice=f"The block gave no figure: {timing.detail}.")
    bench = Bench(job, workers, ends_at)
    listed = tuple(ExplainedInstruction(text=text) for _, text in decoded(bytes.fromhex(timing.hex)).listing)
    if len(listed) > MAX_INSTRUCTIONS:
        reason = f"A block of over {MAX_INSTRUCTIONS:,} instructions is not explained."
        return Explanation(timing=timing, instructions=listed, advice=reason)
    for _ in range(_ATTEMPTS):
        if timing.status is not Status.OK:
            (again,) = bench.timings([Trial(job)])
            timing = again if again and again.status is Status.OK else timing
    if timing.status is not Status.OK or not timing.cycles:
        reason = f"Its variants cannot be judged against a noisy figure: {timing.detail or 'it is zero'}."
        return Explanation(timing=timing, instructions=listed, advice=reason)
    return _Inquiry(job, timing, bench).explanation(with_removals)


class _Inquiry:
    def __init__(self, job: Job, timing: BlockTiming, bench: Bench) -> None:
        assert timing.cycles
        self._job, self._timing, self._cycles, self._bench = job, timing, timing.cycles, bench
        self._decoded = decoded(bytes.fromhex(timing.hex))
        self._is_loop = job.settings.mode == "loop"
        branch = job.closing_branch if self._is_loop else None
        self._variants = Variants(self._decoded, rewriter_for(self._decoded), branch)
        self._chains = self._distinct_chains()
        self._trials = self._first_trials()
        self._figures: dict[_Key, float] = {}

    def explanation(self, with_removals: bool) -> Explanation:
        finding, doubt = self._confirmed_finding()
        alone = self._alone()
        bottleneck = finding.bottleneck if finding else Bottleneck.UNKNOWN
        also = [kind for kind in ranked(alone, self._cycles, NEARLY_FULL) if kind != bottleneck and finding]
        on_chain = set(finding.chain) if finding else set()
        if Bottleneck.LATENCY in (bottleneck, *also):
            on_chain |= self._full_chains()
        savings = self._savings() if with_removals else {}
        instructions = tuple(
            ExplainedInstruction(text=text, on_chain=number in on_chain, cycles_saved=savings.get(number))
            for number, (_, text) in enumerate(self._decoded.listing)
        )
        lifted = self._lifted(finding, alone) if finding else None
        facts = advice.Facts(
            self._timing, self._variants, self._decoded, instructions, lifted, self._figures.get(_ALIGNED)
        )
        return Explanation(
            timing=self._timing,
            bottleneck=bottleneck,
            also=tuple(also),
            instructions=instructions,
            lifted_cycles=None if lifted is None else round(lifted, 3),
            advice=doubt or advice.sentence(bottleneck, facts),
            cycles_alone=FrozenDict({kind: round(cycles, 3) for kind, cycles in alone.items()}),
        )

    def _distinct_chains(self) -> dict[tuple[int, ...], set[int]]:
        """One chain stands for all that have the same operations, as a reduction's accumulators do."""
        alike: dict[tuple[object, ...], list[tuple[int, ...]]] = {}
        listing, operations = self._decoded.listing, self._variants.operations
        for chain in self._variants.chains:
            # A loop takes a cycle in any case, so one step of a counter never bounds it.
            is_counter = len(chain) == 1 and all(
                step.constant_step for step in operations[chain[0]].steps[-1:]
            )
            if not (is_counter and self._is_loop):
                form = tuple((listing[number][1].split()[0], operations[number].parts) for number in chain)
                alike.setdefault(form, []).append(chain)
        return {chains[0]: set().union(*chains) for chains in list(alike.values())[:_MOST_CHAINS]}

    def _first_trials(self) -> dict[_Key, Trial]:
        variants, bench = self._variants, self._bench
        trials: dict[_Key, Trial] = {Bottleneck.FRONT_END: bench.in_place(variants.front_end())}
        trials |= {chain: bench.in_a_row(variants.chain(chain)) for chain in self._chains}
        for unit in Unit:
            if alone := variants.only([unit]):
                trials[Bottleneck(unit)] = bench.renamed(*alone)
        for pair in _SHARING_PORTS:
            if all(Bottleneck(unit) in trials for unit in pair) and (together := variants.only(pair)):
                trials[pair] = bench.renamed(*together)
        if unchained := variants.unchained():
            trials[_UNCHAINED] = bench.renamed(*unchained)
        return trials

    def _measure(self, trials: dict[_Key, Trial]) -> dict[_Key, float]:
        figures: dict[_Key, float] = {}
        for _ in range(_ATTEMPTS):
            figures |= self._bench.cycles({k: t for k, t in trials.items() if k not in figures}, self._timing)
        return figures

    def _alone(self) -> dict[Bottleneck, float]:
        figures = self._figures
        alone = {key: cycles for key, cycles in figures.items() if isinstance(key, Bottleneck)}
        if chains := [figures[chain] for chain in self._chains if chain in figures]:
            alone[Bottleneck.LATENCY] = max(chains)
        for pair in _SHARING_PORTS:
            kinds = [Bottleneck(unit) for unit in pair if Bottleneck(unit) in alone]
            if pair in figures and len(kinds) == len(pair):
                fuller = max(kinds, key=alone.__getitem__)
                # Where the two together merely fill the front end, that is the front end's limit.
                if figures[pair] > alone.get(Bottleneck.FRONT_END, 0) + _AGREEMENT * self._cycles:
                    alone[fuller] = max(alone[fuller], figures[pair])
        return alone

    def _full_chains(self) -> set[int]:
        full = [chain for chain in self._chains if self._figures.get(chain, 0) >= NEARLY_FULL * self._cycles]
        return set().union(*(self._chains[chain] for chain in full))

    def _confirmed_finding(self) -> tuple[_Finding | None, str]:
        """A shared core or a slow mode only adds time, so the lower of two figures stands."""
        self._figures |= self._measure(self._trials)
        missing = self._trials.keys() - self._figures.keys() - {_UNCHAINED}
        for _ in range(3):
            finding = self._saturated() or (None if missing else self._by_relief())
            if not finding:
                break
            checks = finding.evidence | {_ITSELF: self._bench.itself}
            if finding.bottleneck is Bottleneck.FRONT_END and self._is_loop and self._job.line_offset:
                checks[_ALIGNED] = self._bench.aligned
            again = self._measure(checks)
            before = self._figures | {_ITSELF: self._cycles}
            self._figures |= {key: min(cycles, before.get(key, cycles)) for key, cycles in again.items()}
            needed = checks.keys() - {_ALIGNED}
            if not needed <= again.keys():
                return None, "The core was too busy to confirm an answer; a larger budget waits longer."
            if all(abs(again[key] - before[key]) <= _AGREEMENT * self._cycles for key in needed):
                return finding, ""
        if finding:
            return None, "Its speed, or that of a variant, changes from one timing to the next."
        return None, "Some of its variants gave no sure figure; a larger budget may help." if missing else ""

    def _evidence_for(self, kind: Bottleneck) -> dict[_Key, Trial]:
        keys: list[_Key] = [kind, *(pair for pair in _SHARING_PORTS if kind.value in pair)]
        if kind is Bottleneck.LATENCY:
            keys = [*self._chains]
        fullest = max((key for key in keys if key in self._figures), key=self._figures.__getitem__)
        return {fullest: self._trials[fullest]}

    def _saturated(self) -> _Finding | None:
        """Some kind of work takes nearly all of the time by itself."""
        full = ranked(self._alone(), self._cycles, FULL)
        return _Finding(full[0], self._evidence_for(full[0])) if full else None

    def _by_relief(self) -> _Finding | None:
        """Nothing is full by itself, so see what makes the block faster."""
        relieved, alone = (1 - _CLEAR_GAIN) * self._cycles, self._alone()
        if finding := self._irregular_unit(relieved):
            return finding
        unchained = self._figures.get(_UNCHAINED)
        if unchained is None:
            return None
        if max(unchained, alone[Bottleneck.FRONT_END]) < relieved:
            chain = self._full_chains() or longest_path([each.steps for each in self._variants.operations])
            finding = _Finding(Bottleneck.LATENCY, {_UNCHAINED: self._trials[_UNCHAINED]}, sorted(chain))
            return None if _COSTS_OF_PLACE & {*self._timing.flags} else finding
        fullest = ranked(alone, self._cycles, LEAST_NAMED)
        return _Finding(fullest[0], self._evidence_for(fullest[0])) if fullest else None

    def _irregular_unit(self, relieved: float) -> _Finding | None:
        """Division depends on its data, and gathers and the like cannot be renamed. These are removed."""
        variants, removals = self._variants, dict[_Key, Trial]()
        for unit in Unit:
            users = variants.users([unit])
            users = [
                each for each in users if unit is Unit.DIVIDE or not variants.operations[each].is_renamable
            ]
            if users:
                removals[f"without {unit}"] = self._bench.in_place(
                    variants.without(users) or variants.front_end()
                )
        self._figures |= self._measure({k: t for k, t in removals.items() if k not in self._figures})
        for key, trial in removals.items():
            if self._figures.get(key, relieved) < relieved:
                return _Finding(Bottleneck(str(key).split()[1]), {key: trial}, lifted=self._figures[key])
        return None

    def _lifted(self, finding: _Finding, alone: dict[Bottleneck, float]) -> float:
        others = [cycles for kind, cycles in alone.items() if kind != finding.bottleneck]
        if finding.bottleneck is Bottleneck.LATENCY:
            others.append(self._figures.get(_UNCHAINED, 0))
        return min(max([*others, finding.lifted or 0]), self._cycles)

    def _savings(self) -> dict[int, float]:
        variants = self._variants
        if len(variants.operations) > MAX_REMOVALS:
            return {}
        removable = sorted(set(range(len(variants.operations))) - variants.loop_control)
        codes = {number: variants.without([number]) for number in removable}
        trials = {code: self._bench.in_place(code) for code in codes.values()}
        figures = self._bench.cycles(trials, self._timing, seconds=self._job.settings.budget) | {b"": 0.0}
        noise = 2 * (self._timing.uncertainty or 0)
        savings = {number: self._cycles - figures[code] for number, code in codes.items() if code in figures}
        return {number: round(saved, 2) if abs(saved) > noise else 0.0 for number, saved in savings.items()}
