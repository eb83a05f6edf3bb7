"""Ready-made models: devices by their published figures, and CPUs by their clock rate and cores."""

from functools import cache
from typing import Any

from roofbench._base.errors import InputError
from roofbench._base.options import suggestion
from roofbench._roofline.labels import MemoryLevel, Precision
from roofbench._roofline.model import RooflineModel, positive_number
from roofbench._roofline.units import scaled

__all__ = ["cpu_avx2", "cpu_avx512", "cpu_neon", "device", "names", "rtx_4090"]

_FMA_UNITS = 2
_FLOPS_PER_FMA = 2


def names() -> list[str]:
    """The names that `device` and `load_model` take."""
    return list(_figures()["devices"])


def device(name: str) -> RooflineModel:
    """A device's dense peak rates. Its metadata holds their `source`, and any `note`."""
    key = name.strip().lower().replace("_", "-").replace(" ", "-")
    figures = _figures()["devices"].get(key)
    if figures is None:
        raise InputError(f"there is no preset {name!r}; {suggestion(key, names(), 'presets')}")
    metadata = {"preset": key, "source": _figures()["sources"][figures["source"]]}
    return RooflineModel(
        figures["target"],
        {precision: scaled(peak, 12) for precision, peak in figures["tflops"].items()},
        {level: scaled(rate, 9) for level, rate in figures["gbytes"].items()},
        metadata=metadata | ({"note": figures["note"]} if "note" in figures else {}),
    )


def rtx_4090() -> RooflineModel:
    """NVIDIA's GeForce RTX 4090."""
    return device("rtx-4090")


def cpu_avx2(freq_ghz: float, cores: int, mem_bandwidth_gbps: float) -> RooflineModel:
    """A CPU with two 256-bit FMA units a core. The bandwidth is in gigabytes a second."""
    return _cpu("AVX2", 8, freq_ghz, cores, mem_bandwidth_gbps)


def cpu_avx512(freq_ghz: float, cores: int, mem_bandwidth_gbps: float) -> RooflineModel:
    """A CPU with two 512-bit FMA units a core. The bandwidth is in gigabytes a second."""
    return _cpu("AVX-512", 16, freq_ghz, cores, mem_bandwidth_gbps)


def cpu_neon(freq_ghz: float, cores: int, mem_bandwidth_gbps: float) -> RooflineModel:
    """A CPU with two 128-bit FMA units a core. The bandwidth is in gigabytes a second."""
    return _cpu("NEON", 4, freq_ghz, cores, mem_bandwidth_gbps)


def _cpu(isa: str, fp32_lanes: int, freq_ghz: float, cores: int, mem_bandwidth_gbps: float) -> RooflineModel:
    hertz = scaled(positive_number(freq_ghz, "freq_ghz"), 9)
    bandwidth = scaled(positive_number(mem_bandwidth_gbps, "mem_bandwidth_gbps"), 9)
    if not positive_number(cores, "cores").is_integer():
        raise InputError(f"cores must be a whole number, not {cores!r}")
    fp32 = _FMA_UNITS * fp32_lanes * _FLOPS_PER_FMA * hertz * cores
    return RooflineModel(
        f"{isa} CPU, {cores:g} x {freq_ghz:g} GHz",
        {Precision.FP64: fp32 / 2, Precision.FP32: fp32},
        {MemoryLevel.DRAM: bandwidth},
        metadata={"source": f"{_FMA_UNITS} FMA units a core, each of {fp32_lanes} FP32 lanes"},
        precisions_overlap=False,
    )


@cache
def _figures() -> dict[str, Any]:
    import tomllib
    from importlib.resources import files

    return tomllib.loads(files("roofbench._roofline").joinpath("devices.toml").read_text(encoding="utf-8"))
