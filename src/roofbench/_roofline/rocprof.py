"""The ceilings that rocprofiler-compute measures, in its roofline.csv."""

import csv
import re
from pathlib import Path

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath, file_errors, path_text
from roofbench._roofline.labels import MATRIX_FP32, VECTOR_FP16
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.units import scaled

_COMPUTE = {
    "FP64Flops": "fp64",
    "FP32Flops": "fp32",
    "FP16Flops": VECTOR_FP16,
    "MFMAF64Flops": "fp64_matrix",
    "MFMAF32Flops": MATRIX_FP32,
    "MFMAF16Flops": "fp16",
    "MFMABF16Flops": "bf16",
    "MFMAF8Flops": "fp8",
    "MFMAI8Ops": "int8",
}
_BANDWIDTH = {"LDSBw": "lds", "L1Bw": "l1", "L2Bw": "l2", "HBMBw": "dram"}
_HEADER = re.compile(r"^(?=.*\bdevice\b)(?=.*\bHBMBw\b)[^,;\t\n]*([,;\t])", re.MULTILINE | re.IGNORECASE)
_LARGEST_LETTERS, _GIGA = 1 << 20, 9


def rocprof_model(path: StrPath) -> RooflineModel | None:
    """Those of the first device. None if the file is of another kind."""
    name = path_text(path)
    with file_errors("read", path), Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_LARGEST_LETTERS)
    if not (header := _HEADER.search(text)):
        return None
    lines = [line for line in text[header.start() :].splitlines() if line.strip(',;\t" ')]
    rows = csv.DictReader(lines, delimiter=header[1], skipinitialspace=True)
    cells = next(rows, {}).items()
    row = {(key or "").strip().lower(): cell for key, cell in cells if key or any(cell or "")}
    if not row or "" in row or None in row.values():
        raise InputError(
            f"{name} is rocprofiler-compute's roofline, but its first device lacks a cell for each column"
        )

    def ceilings(labels: dict[str, str]) -> dict[str, float]:
        try:
            figures = {
                label: float(row.get(column.lower(), "0").replace(",", "."))
                for column, label in labels.items()
            }
        except ValueError as error:
            raise InputError(f"{name} has a ceiling that is no number: {error}") from None
        return {label: scaled(figure, _GIGA) for label, figure in figures.items() if figure}

    metadata = {"source": "measured by rocprofiler-compute"}
    return RooflineModel(
        f"AMD GPU {row['device']:.10}, as measured",
        ceilings(_COMPUTE),
        ceilings(_BANDWIDTH),
        metadata=metadata,
    )
