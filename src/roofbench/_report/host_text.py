"""A fresh measurement of this host, for the terminal."""

from roofbench._report.terminal import print_parts, text_table
from roofbench._roofline.labels import compute_unit, read_label
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.units import format_rate


def print_measurement(model: RooflineModel) -> None:
    facts = model.metadata

    def cells(label: str, rate: float, unit: str) -> list[str]:
        details = facts["ceilings"][label]
        shares = (f"{details[name]:.0%}" for name in ("spread", "clean_share"))
        return [label, format_rate(rate, unit, 4), f"{details['per_cycle']:.1f}", *shares]

    compute = [
        [*cells(label, peak, compute_unit(label)), f"{model.ridge_point(label):.3g} FLOP/byte"]
        for label, peak in model.peak_compute.items()
    ]
    bandwidths: dict[str, float] = {}
    for level, rate in model.peak_bandwidth.items():
        bandwidths |= {level: rate, read_label(level): model.peak_read_bandwidth[level]}
    memory = [
        [
            *cells(label, rate, "B/s"),
            _size(details["working_set_bytes"]),
            details["kernel"],
            str(details["bits"]),
        ]
        for label, rate in bandwidths.items()
        for details in [facts["ceilings"][label]]
    ]
    common = ["per cycle", "spread", "clean"]
    print_parts(
        model.target,
        f"{facts['isa']} at {facts['clock_hertz'] / 1e9:.2f} GHz, measured in {facts['seconds']:.1f} s",
        "",
        text_table(["precision", "peak", *common, f"ridge at {model.main_memory}"], compute),
        "",
        text_table(["level", "bandwidth", *common, "working set", "pattern", "bits"], memory),
        "",
        "per cycle: FLOPs or bytes, for one core. spread: how far the median moment fell short.",
        "clean: the share of moments in which no other work shared the core.",
    )


def _size(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB" if size >= 10 << 20 else f"{size / 2**10:,.0f} KiB"
