"""The host's diagnosis for the terminal."""

import msgspec

from roofbench._base.documents import envelope, json_line
from roofbench._blocks.diagnosis import CHECK_TOLERANCE, QUIET_SHARE, Diagnosis
from roofbench._report.terminal import print_parts, text_table

_CLOCK_NAMES = {
    "tsc": "time-stamp counter with a reference chain",
    "cntvct": "generic timer with a reference chain",
    "counter": "the core's cycle counter",
}


def print_diagnosis(diagnosis: Diagnosis, *, as_json: bool) -> None:
    if as_json:
        print(json_line(envelope("diagnosis", msgspec.structs.asdict(diagnosis))))
        return
    print_parts(
        f"Processor:       {diagnosis.cpu}", f"Classification:  {diagnosis.classification_kernel} kernel"
    )
    if diagnosis.timing_problem:
        print_parts(f"Block timing:    not possible: {diagnosis.timing_problem}")
        return
    first = diagnosis.cores[0]
    print_parts("Block timing:    works", f"Clock:           {_CLOCK_NAMES[first.clock]}")
    if first.counter_problem:
        print_parts(f"Cycle counter:   not used, as {first.counter_problem}")
    rows = [
        [
            str(report.core),
            report.clock,
            f"{'passed' if abs(report.check_error) <= CHECK_TOLERANCE else 'disturbed'}, "
            f"{report.check_error:+.2%}",
            f"{report.hertz / 1e9:.2f}" if report.hertz else "-",
            f"{report.clean_share:.0%}",
            "quiet" if report.clean_share >= QUIET_SHARE else "busy",
        ]
        for report in diagnosis.cores
    ]
    print_parts("", text_table(["CPU", "clock", "self-check", "GHz", "clean", "phase"], rows), "")
    print_parts(*(diagnosis.advice or ["Nothing to change."]))
