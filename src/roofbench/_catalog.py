"""From whatever names a model to the model."""

import os
import re
from pathlib import Path
from typing import Any

from roofbench import presets
from roofbench._base.documents import json_document
from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench._base.options import checks_option_names
from roofbench._roofline.cgp import model_from_cgp
from roofbench._roofline.ert import report_from_document
from roofbench._roofline.model import RooflineModel, model_from_document
from roofbench._roofline.rocprof import rocprof_model

_HOST = re.compile(r"host(?:[-_]([0-9]{1,9}))?", re.IGNORECASE)


@checks_option_names()
def load_model(name: RooflineModel | StrPath, *, refresh: bool = False) -> RooflineModel:
    """A preset by name, this machine, roofbench's, ERT's or cgp's JSON, or rocprof's roofline.csv.

    `host` and `host-N` (N threads) are measured once and cached; `refresh` measures them again. They and
    the presets win over a file of the same name, which `./name` or a `Path` reaches. A model is returned
    as it is.
    """
    if isinstance(name, RooflineModel):
        return name
    if not isinstance(name, str | os.PathLike):
        raise InputError(
            f"a model is a RooflineModel, the name of a preset or a path, not {type(name).__name__}"
        )
    if isinstance(name, str) and (host := _HOST.fullmatch(name)):
        from roofbench._host.ceilings.cache import host_model  # Only this needs the measuring code.

        return host_model(int(host[1]) if host[1] else None, refresh=refresh)
    if isinstance(name, str) and os.sep not in name and not Path(name).suffix:
        try:
            return presets.device(name)
        except InputError:
            if not os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises for an overlong name)
                raise
    if os.fspath(name).lower().endswith(".csv") and (measured := rocprof_model(name)):
        return measured
    with json_document(name) as document:
        return _model_from_any(document)


def _model_from_any(document: Any) -> RooflineModel:
    match document:
        case {"format": _}:
            return model_from_document(document)
        case {"theoretical": _} | {"peak_compute": _} | {"peak_bandwidth": _}:
            return model_from_cgp(document)
        case {"empirical": _}:
            return report_from_document(document).to_model()
    raise InputError(
        "not a roofline model: expected an object with `peak_compute` and `peak_bandwidth`, "
        "or ERT's roofline.json, which has `empirical`"
    )
