"""Models, for the terminal or as JSON."""

from collections.abc import Mapping

from roofbench._base.documents import envelope, json_text
from roofbench._report.summary_tables import compute_rate
from roofbench._report.terminal import print_parts, text_table
from roofbench._roofline.labels import Precision, read_label
from roofbench._roofline.model import RooflineModel, model_to_document
from roofbench._roofline.units import format_rate


def print_presets(models: Mapping[str, RooflineModel], *, as_json: bool) -> None:
    if as_json:
        documents = {name: model_to_document(model) for name, model in models.items()}
        print(json_text(envelope("presets", {"models": documents})), end="")
        return
    shown = [
        Precision.FP64,
        Precision.FP32,
        Precision.FP16,
        Precision.BF16,
        Precision.FP8,
        Precision.INT8,
        Precision.FP4,
    ]
    rows = [
        [
            name,
            *(f"{model.peak_compute[key] / 1e12:g}" if key in model.peak_compute else "-" for key in shown),
            f"{model.peak_bandwidth[model.main_memory] / 1e9:g}",
        ]
        for name, model in models.items()
    ]
    print_parts(
        text_table(["preset", *shown, "GB/s"], rows),
        "",
        "Dense TFLOP/s (TOP/s for int8). `roofbench models NAME` shows every ceiling and its source.",
    )


def print_model(model: RooflineModel, *, as_json: bool) -> None:
    if as_json:
        print(json_text(model_to_document(model)), end="")
        return
    compute = [
        [
            precision,
            compute_rate(model, precision),
            f"{model.ridge_point(precision):.4g} {model.work_unit}/byte",
        ]
        for precision in model.peak_compute
    ]
    memory = [
        [f"{level} (main memory)" if level == model.main_memory else level, format_rate(rate, "B/s")]
        for level, rate in model.peak_bandwidth.items()
    ]
    memory += [
        [read_label(level), format_rate(rate, "B/s")] for level, rate in model.peak_read_bandwidth.items()
    ]
    notes = [f"{key.title()}: {model.metadata[key]}" for key in ("source", "note") if key in model.metadata]
    print_parts(
        model.target,
        "",
        text_table(["precision", "peak", f"ridge at {model.main_memory}"], compute),
        "",
        text_table(["level", "bandwidth"], memory),
        *(["", *notes] if notes else []),
    )
