"""The preset for the name that a driver gives its GPU."""

import re

from roofbench._readers.pytorch.events import Gpu

# These are slices or slower editions of a product, whose roofs no preset has.
_NO_PRESET = re.compile(r"\b(mig|nvl|laptop|ti|super|d|grid)\b")
# The first that matches wins. The name is followed by the memory's size, which some names lack.
_PRESETS = {
    r"\bv100 sxm": "v100-sxm",
    r"\ba100 (80gb pcie|pcie 80gb)": "a100-80gb-pcie",
    r"\ba100\b.*\b(79|80)gb": "a100-80gb-sxm",
    r"\ba100\b.*\b(39|40)gb": "a100-40gb",
    r"\bh100 pcie": "h100-pcie",
    r"\bh100 (80gb hbm3|sxm)": "h100-sxm",
    r"\bh200\b": "h200-sxm",
    r"\bgh200\b.*\b9\dgb$": "gh200-96gb",
    r"\bgh200\b.*\b1[34]\dgb$": "gh200-141gb",
    r"\bmi250x\b": "mi250x-die",
    **{rf"\brtx {model}\b": f"rtx-{model}" for model in (3090, 4090, 5090)},
    **{rf"\b{name}\b": name for name in "t4 l4 l40s b200 gb200 b300 gb300".split()},  # noqa: SIM905
    **{rf"\b{name}\b": name for name in ("mi300a", "mi300x", "mi325x", "mi350x", "mi355x")},
}


def preset_for(gpu: Gpu) -> str | None:
    words = " ".join(re.findall(r"[a-z0-9]+", gpu.name[:200].lower()))
    if _NO_PRESET.search(words):
        return None
    described = f"{words} {gpu.memory_bytes >> 30}gb"
    return next((preset for pattern, preset in _PRESETS.items() if re.search(pattern, described)), None)
