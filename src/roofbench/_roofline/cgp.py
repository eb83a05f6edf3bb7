"""Models as cgp, the profiler of the aprender project, exports them."""

from typing import Any

import msgspec

from roofbench._roofline.labels import MemoryLevel
from roofbench._roofline.model import RooflineModel

_LEVELS = {"L1Cache": MemoryLevel.L1, "L2Cache": MemoryLevel.L2}


class _Model(msgspec.Struct):
    target: str
    peak_compute: dict[str, Any]
    peak_bandwidth: dict[str, Any]
    main_memory: str | None = None
    metadata: dict[str, Any] = {}


class _Pair(msgspec.Struct):
    theoretical: _Model
    empirical: dict[str, Any] = {}


def model_from_cgp(document: dict[str, Any]) -> RooflineModel:
    """Also takes a model of ours that was typed without its format and version."""
    if "theoretical" not in document:
        chosen = msgspec.convert(document, _Model)
    elif "peak_compute" in (pair := msgspec.convert(document, _Pair)).empirical:
        chosen = msgspec.convert(pair.empirical, _Model)
    else:
        # Loose figures that cgp measures on one core, which are no roof for the whole target.
        chosen = msgspec.structs.replace(pair.theoretical, metadata={"empirical": pair.empirical})
    bandwidth = {_LEVELS.get(level, level): rate for level, rate in chosen.peak_bandwidth.items()}
    return RooflineModel(
        chosen.target,
        chosen.peak_compute,
        bandwidth,
        main_memory=chosen.main_memory,
        metadata=chosen.metadata,
    )
