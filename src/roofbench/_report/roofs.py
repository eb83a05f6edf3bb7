"""Which roofs a picture shows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from roofbench._base.errors import InputError
from roofbench._roofline.labels import CACHE_LEVEL, MemoryLevel, Precision
from roofbench._roofline.model import MissingCeilingError, RooflineModel, choose_ceilings

MOST_MODELS = 7
_COMPARED_PRECISIONS = (Precision.FP32, Precision.BF16, Precision.FP64, *Precision)
_ERT_PLACEHOLDER = 1.0


class Roofs(NamedTuple):
    """One machine's ceilings, by label, highest first. Equal ceilings share a label."""

    name: str
    compute: dict[str, float]
    bandwidth: dict[str, float]
    ridge_bandwidth: float  # the slope on which ridge points are marked
    is_vendor: bool = False


def _is_standard(label: str) -> bool:
    return isinstance(label, Precision | MemoryLevel) or CACHE_LEVEL.fullmatch(label) is not None


def _merged(ceilings: Iterable[tuple[str, float]]) -> dict[str, float]:
    labels = defaultdict(list)
    for label, value in ceilings:
        labels[value].append(label.upper() if _is_standard(label) else label)
    return {", ".join(labels[value]): value for value in sorted(labels, reverse=True)}


def _own_roofs(model: RooflineModel, precision: str | None, level: str | None) -> Roofs:
    chosen_precision, chosen_level = choose_ceilings(
        model, precision or next(iter(model.peak_compute)), level
    )
    compute = model.peak_compute if precision is None else [chosen_precision]
    # A link to the host is no part of the memory hierarchy, and would stretch both axes.
    levels = [name for name in model.peak_bandwidth if name != MemoryLevel.PCIE or name == chosen_level]
    return Roofs(
        model.target,
        _merged((name, model.peak_compute[name]) for name in compute),
        _merged((name, model.peak_bandwidth[name]) for name in (levels if level is None else [chosen_level])),
        model.peak_bandwidth[chosen_level],
    )


def _vendor_figures(spec: Any, section: str) -> dict[str, float]:
    pairs = spec.get(section, {}).get("data", ())
    real = ((label, value) for label, value in pairs if 0 < value != _ERT_PLACEHOLDER)
    return _merged((f"vendor {label.removesuffix('GFLOPs')}".strip(), value * 1e9) for label, value in real)


def _common_precision(models: Sequence[RooflineModel]) -> str:
    for precision in _COMPARED_PRECISIONS:
        if all(precision in model.peak_compute for model in models):
            return precision
    listed = "; ".join(f"{model.target} has {', '.join(model.peak_compute)}" for model in models)
    raise MissingCeilingError(f"the models have no precision in common: {listed}")


def choose_roofs(models: Sequence[RooflineModel], precision: str | None, level: str | None) -> list[Roofs]:
    """Every roof of a single model, with its vendor's; or one roof for each of several."""
    if not 1 <= len(models) <= MOST_MODELS:
        raise InputError(f"a picture takes 1 to {MOST_MODELS} models, not {len(models)}")
    if len(models) > 1:
        precision = precision or _common_precision(models)
        return [_own_roofs(model, precision, level or model.main_memory) for model in models]
    own = _own_roofs(models[0], precision, level)
    spec = models[0].metadata.get("ert_spec", {})
    compute, bandwidth = _vendor_figures(spec, "gflops"), _vendor_figures(spec, "gbytes")
    return [own, Roofs("vendor", compute, bandwidth, 0, is_vendor=True)] if compute or bandwidth else [own]
