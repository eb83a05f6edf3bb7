"""Profiles as Kineto writes them, made from a short description."""

import itertools
import json
from contextlib import contextmanager

import pytest

import roofbench as rb

H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "totalGlobalMem": 85018279936}


def described(argument, element):
    """A tuple is a tensor's shape. Gives the dimensions, the type and the value."""
    match argument:
        case tuple([*shape, str(own)]):
            return shape, own, ""
        case tuple():
            return list(argument), element, ""
        case None:
            return [], "", ""
    return [], "ScalarList" if isinstance(argument, list) else "Scalar", str(argument)


class Recorder:
    def __init__(self, folder):
        self.folder, self.events, self.now = folder, [], 1_419_247_332_972.313
        self.members = {"schemaVersion": 1, "deviceProperties": [H100]}
        self._correlations = itertools.count(1)

    def event(self, category, name, micros, *, tid=1, start=None, **arguments):
        times = {"ts": round(self.now if start is None else start, 3), "dur": micros}
        self.events.append(
            {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": tid, **times, "args": arguments}
        )
        return self.events[-1]

    @contextmanager
    def operator(self, name, *inputs, element="c10::BFloat16", tid=1):
        parts = zip(*(described(each, element) for each in inputs), strict=True)
        arguments = dict(zip(("Input Dims", "Input type", "Concrete Inputs"), parts, strict=False))
        event = self.event("cpu_op", name if "::" in name else f"aten::{name}", 0, tid=tid, **arguments)
        self.now += 1
        yield event["args"]
        self.now += 1
        event["dur"] = round(self.now - event["ts"], 3)
        self.now += 1

    def kernel(self, name="kernel", micros=10, *, category="kernel", launch="cudaLaunchKernel", tid=1):
        correlation = next(self._correlations)
        if launch:
            self.event("cuda_runtime", launch, 1, tid=tid, correlation=correlation)
        self.event(category, name, micros, tid=7, device=0, correlation=correlation)
        self.now += micros + 1

    def call(self, name, *inputs, kernel="kernel", micros=10, **options):
        with self.operator(name, *inputs, **options) as arguments:
            self.kernel(kernel, micros)
        return arguments

    def text(self):
        return json.dumps(self.members | {"traceEvents": self.events[::-1]}, indent=1)

    def write(self, name="trace.json"):
        (path := self.folder / name).write_text(self.text())
        return path

    def classify(self, *arguments, **options):
        return rb.classify_table(self.write(), *arguments, **options)

    def rows(self, *columns, **options):
        return self.classify(**options).rows.select(columns).collect().rows()

    def account(self, **options):
        """Microseconds by category."""
        account = self.classify(**options).time_account
        return {
            category: round(1e6 * seconds, 3) for category, seconds in account["category", "seconds"].rows()
        }


@pytest.fixture
def profile(tmp_path):
    return Recorder(tmp_path)
