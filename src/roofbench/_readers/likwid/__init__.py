"""The text and CSV output of likwid-perfctr, as one sample for each region."""

from roofbench._base.inputs import InputFile
from roofbench._readers.likwid.tables import GROUP_HEADING
from roofbench._readers.source import Request, Source


def recognise(file: InputFile) -> bool:
    return "Group " in file.head_text and bool(GROUP_HEADING.search(file.head_text.replace("\r", "\n")))


def read(file: InputFile, request: Request) -> Source:
    from roofbench._readers.likwid.samples import likwid_source

    return likwid_source(file, has_chosen_columns=bool(request.column_names))
