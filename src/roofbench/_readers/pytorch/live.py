"""Reads a `torch.profiler.profile` event by event, since exporting it would use up the user's only export."""

import io
import json
import re
import sys
from typing import Any

from roofbench._base.errors import InputError, warn_caller
from roofbench._readers.pytorch.events import Events, read_events

NAME = "the PyTorch profile"

_LAUNCH = re.compile(r"(cuda|cu|hip)[A-Z]")


def _category(event: Any) -> str:
    """Older releases of PyTorch do not tell it."""
    if hasattr(event, "activity_type"):
        return str(event.activity_type())
    name = event.name()
    if event.is_user_annotation() or getattr(event, "is_python_function", bool)() or name.startswith("["):
        return "other"
    if event.device_type().name == "CPU":
        return "cuda_runtime" if _LAUNCH.match(name) else "cpu_op"
    return "gpu_memcpy" if name.startswith(("Memcpy", "Memset")) else "kernel"


def _as_exported(event: Any) -> dict[str, object]:
    category = _category(event)
    arguments = {"correlation": event.correlation_id(), "device": event.device_index()}
    if category == "cpu_op" and (kinds := event.dtypes()):
        values = ["" if value is None else str(value) for value in event.concrete_inputs()]
        arguments |= {"Input Dims": event.shapes(), "Input type": kinds, "Concrete Inputs": values}
        arguments["Input Strides"] = getattr(event, "structured_input_strides", list)()
    times = {"ts": f"{event.start_ns()}e-3", "dur": f"{event.duration_ns()}e-3"}
    return {
        "ph": "X",
        "cat": category,
        "name": event.name(),
        "tid": event.device_resource_id(),
        "args": arguments,
    } | times


def _gpus() -> list[dict[str, object]]:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not cuda.is_initialized():
        return []
    gpus = enumerate(map(cuda.get_device_properties, range(cuda.device_count())))
    return [{"id": at, "name": gpu.name, "totalGlobalMem": gpu.total_memory} for at, gpu in gpus]


def live_events(profile: Any) -> Events:
    results = getattr(getattr(profile, "profiler", profile), "kineto_results", None)
    if results is None:
        raise InputError(
            f"{NAME} has recorded nothing yet; classify it after its `with` block, or in on_trace_ready"
        )
    if getattr(profile, "acc_events", False) and getattr(profile, "step_num", 0):
        warn_caller(f"only the last cycle of {NAME} is read; classify each in on_trace_ready")
    text = io.BytesIO()
    try:
        text.write(b'{"deviceProperties": %b, "traceEvents": [' % json.dumps(_gpus()).encode())
        text.writelines(b"%b," % json.dumps(_as_exported(event)).encode() for event in results.events())
    except AttributeError as error:
        raise InputError(
            f"this PyTorch is too old to be read live ({error}); classify its export_chrome_trace"
        ) from None
    text.write(b"]}")
    text.seek(0)
    return read_events(text, NAME)
