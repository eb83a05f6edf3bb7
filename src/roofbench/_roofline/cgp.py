"""Models as cgp, the profiler of the aprender project, exports them."""

from typing import Any

import msgspec

from roofbench._roofline.labels import MemoryLevel
from roofbench._roofline.model import ModelDocument, RooflineModel

_LEVELS = {"L1Cache": MemoryLevel.L1, "L2Cache": MemoryLevel.L2}


class _Pair(msgspec.Struct):
    theoretical: ModelDocument
    empirical: dict[str, Any] = {}


def model_from_cgp(document: dict[str, Any]) -> RooflineModel:
    """Also takes a model of ours that was typed without its format and version."""
    if "theoretical" not in document:
        chosen = msgspec.convert(document, ModelDocument)
    elif "peak_compute" in (pair := msgspec.convert(document, _Pair)).empirical:
        chosen = msgspec.convert(pair.empirical, ModelDocument)
    else:
        # cgp measures these figures on one core, so they are no roof for the whole target.
        chosen = msgspec.structs.replace(pair.theoretical, metadata={"empirical": pair.empirical})
    bandwidth = {_LEVELS.get(level, level): rate for level, rate in chosen.peak_bandwidth.items()}
    return msgspec.structs.replace(chosen, peak_bandwidth=bandwidth).to_model()
