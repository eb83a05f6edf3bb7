"""The PyTorch profiler's JSON, and its live object. docs/pytorch.md has the method."""

import os
import re
from pathlib import Path

from roofbench._base.files import StrPath
from roofbench._base.inputs import InputFile
from roofbench._readers.source import Request, Source

_EVENTS = re.compile(rb'"traceEvents"\s*:\s*\[')
_JSON_LINE = re.compile(r"\s*\{.*\}[ \t]*[\r\n]")
_MOST_BYTES_BEFORE_EVENTS = 64 << 20


def recognise(file: InputFile) -> bool:
    """Metadata of any size may come before the events."""
    if not file.head_text.lstrip().startswith("{"):
        return False
    if _EVENTS.search(file.head):
        return True
    if file.is_whole_in_head or _JSON_LINE.match(file.head_text):
        return False
    with file.open() as stream:
        return bool(_EVENTS.search(stream.read(_MOST_BYTES_BEFORE_EVENTS)))


def read(file: InputFile, request: Request) -> Source:
    from roofbench._readers.pytorch.events import read_events
    from roofbench._readers.pytorch.samples import profile_source

    with file.open() as stream:
        events = read_events(stream, file.name)
    return profile_source(events, file.name, request, is_from_here=False)


def ranks_in(folder: StrPath) -> list[Path]:
    """The profiles in a folder, such as `tensorboard_trace_handler` fills."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises for an overlong name)
        return []
    paths = sorted(path for pattern in ("*.json", "*.json.gz") for path in Path(folder).glob(pattern))
    return [path for path in paths if path.is_file() and recognise(InputFile(path))]


def is_live(item: object) -> bool:
    return any(
        kind.__module__.startswith("torch.") and kind.__name__.lower().endswith("profile")
        for kind in type(item).__mro__
    )


def read_live(profile: object, request: Request) -> Source:
    from roofbench._readers.pytorch.live import NAME, live_events
    from roofbench._readers.pytorch.samples import profile_source

    return profile_source(live_events(profile), NAME, request, is_from_here=True)
