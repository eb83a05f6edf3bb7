"""Chooses the roofs that a picture shows, with their labels' text and their colours."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from roofbench._base.errors import InputError
from roofbench._report.names import cut_middle
from roofbench._roofline.ceilings import MissingCeilingError, choose_level, choose_precision
from roofbench._roofline.labels import (
    CACHE_LEVEL,
    FLOP,
    MemoryLevel,
    Precision,
    compute_unit,
    named_precision,
    read_label,
    vector_label,
)
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.units import format_rate

# These are Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
INK, GREY = "#2B2B2B", "#6E6E6E"
_CACHE_COLOURS: dict[str, str] = dict(zip(("l1", "l2", "l3"), _COLOURS[1:], strict=False))
MOST_MODELS = len(_COLOURS)
_COMPARED_PRECISIONS = (Precision.FP32, Precision.BF16, Precision.FP64, *Precision)
# With these, a CPU that has matrix units has more flat roofs than there is room to label.
_DRAWN_ON_REQUEST = {vector_label(Precision.BF16), vector_label(Precision.INT8)}
_ERT_PLACEHOLDER = 1.0
_LEAST_RATE, _GREATEST_RATE = 1e-30, 1e50

Ceilings = Mapping[str, float]


class RoofLine(NamedTuple):
    """A slope that ends at `corner`, or a flat roof that starts there."""

    words: str
    rate: float  # bytes/s or FLOP/s
    is_slope: bool
    corner: float  # an intensity
    colour: str
    is_vendor: bool


class Ridge(NamedTuple):
    words: str
    intensity: float
    rate: float
    colour: str


class Roofs(NamedTuple):
    lines: list[RoofLine]
    ridges: list[Ridge]
    level_colours: dict[str, str]  # of a single model
    machine_colours: list[tuple[str, str]]  # of several
    work_unit: str = FLOP

    def spare_colours(self) -> list[str]:
        return [colour for colour in _COLOURS if all(line.colour != colour for line in self.lines)]


def display_label(label: str) -> str:
    """Spells a standard name as in print, such as "FP64 no FMA", and leaves a user's own name alone."""
    stem, _, rest = label.partition("_")
    if stem not in {*Precision, *MemoryLevel} and not CACHE_LEVEL.fullmatch(stem):
        return label
    return f"{stem.upper()} {rest.replace('_', ' ').replace('fma', 'FMA')}".strip()


def _merged(ceilings: Ceilings) -> dict[float, list[str]]:
    """Equal ceilings share a line. The highest comes first."""
    labels = defaultdict(list)
    for label, rate in ceilings.items():
        if not _LEAST_RATE < rate < _GREATEST_RATE:
            raise InputError(f"cannot draw {label!r} at {rate:g}: ceilings are in FLOP/s and bytes/s")
        labels[rate].append(label)
    return dict(sorted(labels.items(), reverse=True))


def _words(prefix: str, labels: Iterable[str], rate: float, unit: str) -> str:
    names = cut_middle(", ".join(map(display_label, labels)), 36)
    return f"{prefix}{names}".strip() + f"  {format_rate(rate, unit, 4)}"


def _lines(
    compute: Ceilings,
    bandwidth: Ceilings,
    colours: Mapping[str, str],
    flat_colour: str,
    *,
    prefix: str = "",
    measured: tuple[Ceilings, Ceilings] | None = None,
    work_unit: str = FLOP,
) -> list[RoofLine]:
    """For a vendor's roofs, `measured` has the model's own, which they meet if they are all of one kind."""
    own_compute, own_bandwidth = measured or (compute, bandwidth)
    highest, fastest = max((compute or own_compute).values()), max((bandwidth or own_bandwidth).values())
    is_vendor, lines = measured is not None, []
    for peak, labels in _merged(compute).items():
        words = _words(prefix, labels, peak, min(compute_unit(label, work_unit) for label in labels))
        lines.append(RoofLine(words, peak, False, peak / fastest, flat_colour, is_vendor))
    for slope, labels in _merged(bandwidth).items():
        words = _words(prefix if is_vendor else "", labels, slope, "B/s")
        colour = colours.get(labels[0], flat_colour)
        lines.append(RoofLine(words, slope, True, highest / slope, colour, is_vendor))
    return lines


def _ridge(peak: float, slope: float, colour: str) -> Ridge:
    return Ridge(f"{float(f'{peak / slope:.3g}'):g}", peak / slope, peak, colour)


def _level_colours(model: RooflineModel) -> dict[str, str]:
    """Main memory, L1, L2 and L3 each have one colour in every picture."""
    colours = {level: _CACHE_COLOURS[level] for level in model.peak_bandwidth if level in _CACHE_COLOURS}
    colours[model.main_memory] = _COLOURS[0]
    spare = cycle([colour for colour in _COLOURS if colour not in colours.values()])
    return {level: colours.get(level) or next(spare) for level in model.peak_bandwidth}


def _vendor_figures(model: RooflineModel, section: str) -> dict[str, float]:
    match model.metadata.get("ert_spec"):
        case {**spec} if isinstance(figures := spec.get(section), Mapping):
            return {
                label.removesuffix("GFLOPs").strip(): value * 1e9
                for label, value in figures.get("data", ())
                if 0 < value != _ERT_PLACEHOLDER
            }
    return {}


def _vendor_lines(
    model: RooflineModel, compute: Ceilings, bandwidth: Ceilings, colours: Mapping[str, str]
) -> list[RoofLine]:
    """A vendor's figure is hidden with the measured one of the same name."""
    hidden = {label.casefold() for label in model.peak_bandwidth.keys() - bandwidth.keys()}
    hidden_precisions = model.peak_compute.keys() - compute.keys()
    peaks = {
        label: peak
        for label, peak in _vendor_figures(model, "gflops").items()
        # ERT's unnamed figure is for double precision.
        if (named_precision(label) if label else Precision.FP64) not in hidden_precisions
    }
    slopes = {
        label: slope
        for label, slope in _vendor_figures(model, "gbytes").items()
        if label.casefold() not in hidden
    }
    folded = {level.casefold(): colour for level, colour in colours.items()}
    slope_colours = {label: folded.get(label.casefold(), GREY) for label in slopes}
    return _lines(peaks, slopes, slope_colours, GREY, prefix="vendor ", measured=(compute, bandwidth))


def _one_machine(
    model: RooflineModel,
    precisions: Sequence[str],
    level: str | None,
    used_levels: Sequence[str],
    read_only_levels: Sequence[str],
) -> Roofs:
    main = choose_level(model, level)
    labels = [choose_precision(model, precision) for precision in precisions]
    labels = labels or [label for label in model.peak_compute if label not in _DRAWN_ON_REQUEST]
    compute = {label: model.peak_compute[label] for label in labels} or model.peak_compute
    # A link to the host is no part of the memory hierarchy, and would stretch both axes.
    bandwidth = {
        label: slope
        for label, slope in model.peak_bandwidth.items()
        if label == main or (level is None and (label != MemoryLevel.PCIE or label in used_levels))
    }
    colours = _level_colours(model)
    ridges = {
        (peak, slope): _ridge(peak, slope, colours[label])
        for label, slope in bandwidth.items()
        for peak in (compute.values() if label == main else [max(compute.values())])
    }
    reads = {label: model.peak_read_bandwidth.get(label) for label in read_only_levels if label in bandwidth}
    slopes = bandwidth | {read_label(label): slope for label, slope in reads.items() if slope}
    slope_colours = colours | {read_label(label): colours[label] for label in reads}
    lines = _lines(compute, slopes, slope_colours, INK, work_unit=model.work_unit)
    lines += _vendor_lines(model, compute, bandwidth, colours)
    # Main memory's ridges come first, so that their labels get the best places.
    ordered = sorted(ridges.values(), key=lambda ridge: ridge.colour != colours[main])
    return Roofs(lines, ordered, colours, [], model.work_unit)


def _several_machines(models: Sequence[RooflineModel], precisions: Sequence[str], level: str | None) -> Roofs:
    if len(units := {model.work_unit for model in models}) > 1:
        raise InputError(f"the models count different work: {', '.join(sorted(units))}")
    roofs = Roofs([], [], {}, [], models[0].work_unit)
    for model, colour in zip(models, _COLOURS, strict=False):
        labels, main = [choose_precision(model, name) for name in precisions], choose_level(model, level)
        compute = {label: model.peak_compute[label] for label in labels}
        bandwidth = {main: model.peak_bandwidth[main]}
        prefix = f"{cut_middle(model.target, 24)}  "
        roofs.lines.extend(_lines(compute, bandwidth, {}, colour, prefix=prefix, work_unit=model.work_unit))
        roofs.ridges.extend(_ridge(peak, max(bandwidth.values()), colour) for peak in _merged(compute))
        roofs.machine_colours.append((cut_middle(model.target, 48), colour))
    return roofs


def _common_precision(models: Sequence[RooflineModel]) -> str:
    for precision in (*_COMPARED_PRECISIONS, *models[0].peak_compute):
        if all(precision in model.peak_compute for model in models):
            return precision
    listed = "; ".join(f"{model.target} has {', '.join(model.peak_compute)}" for model in models)
    raise MissingCeilingError(f"the models have no precision in common: {listed}")


def choose_roofs(
    models: Sequence[RooflineModel],
    precision: str | None,
    level: str | None,
    used_precisions: Sequence[str] = (),
    used_levels: Sequence[str] = (),
    read_only_levels: Sequence[str] = (),
) -> Roofs:
    """A single model shows all its roofs and its vendor's. Several models show one slope each.

    The `used` ceilings are those that the points were classified under. They are the default choice.
    A read-only slope is drawn only if it bounds some of the points.
    """
    if not 1 <= len(models) <= MOST_MODELS:
        raise InputError(f"a picture takes 1 to {MOST_MODELS} models, not {len(models)}")
    shared = [label for label in used_precisions if all(label in model.peak_compute for model in models)]
    precisions = shared if precision is None else [precision]
    if len(models) == 1:
        return _one_machine(models[0], precisions, level, used_levels, read_only_levels)
    return _several_machines(models, precisions or [_common_precision(models)], level)
