"""What the decoder says that instructions read and write, against what they do under an emulator."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import astuple

from roofbench._code.aarch64.effects import effects_of
from roofbench._code.aarch64.instruction import describe
from roofbench._code.aarch64.registers import FIRST_PREDICATE, FIRST_VECTOR, FLAGS
from roofbench._code.aarch64.statement import parse
from roofbench._native import core

STATE = np.dtype(
    [
        ("x", "u8", 32),
        *((name, "u8") for name in ("flags", "word", "signal", "spare")),
        ("z", "u1", (32, 32)),
        ("p", "u1", (16, 4)),
        ("memory", "u1", 256),
    ]
)
WINDOW, FIRST_BYTE = 0x30000000, 64
WORDS = 16_000
# These depend on more than the state, or on the instruction that follows.
UNREPEATABLE = re.compile(
    r"m(rs|sr)|sysl?|irg|movprfx|stl?x\w+|rdffrs?|wrffr|ld[fn]f\w+|udf|brk|hlt|ldra[ab]"
)


def draw_words(draw):
    """One of each form. Classes that take up little of the encoding space get words of their own."""
    classes = [(0, 0), (0x3F000000, 0x08000000), (0x5E000000, 0x1E000000), (0x9F3E0000, 0x0E200000)]
    classes += [(0x1FE00000, 0x1AC00000), (0xFFFF0000, 0xDAC10000), (0xFFFFF01F, 0xD503201F), (0, 0)]
    forms = {}
    for number in range(WORDS):
        mask, bits = classes[number % len(classes)]
        word = draw.getrandbits(32) & ~mask | bits
        statement = parse(word)
        if not statement or UNREPEATABLE.fullmatch(statement.mnemonic) or statement.distance is not None:
            continue
        named = [register.number for register in statement.registers] + list((statement.memory or ())[:2])
        named = [number for number in named if number >= 0]
        # An address register that has another use too cannot be given the value that each needs.
        overlaps = statement.memory and len(set(named)) < len(named)
        if effects_of(statement).is_traceable and not (overlaps or describe(statement)[0].refusal):
            forms.setdefault((statement.mnemonic, re.sub(r"-?(0x\w+|\d+)", "", statement.operands)), word)
    return list(forms.values())


def registers(state):
    """Views, by the decoder's numbers."""
    views = {number: state["x"][number : number + 1] for number in range(32)}
    views |= {FIRST_VECTOR + number: state["z"][number] for number in range(32)}
    views |= {FIRST_PREDICATE + number: state["p"][number] for number in range(16)}
    return views


def fill(pair, word):
    """Makes two random states agree on what the instruction is said to read. Returns the bytes of that."""
    statement = parse(word)
    first, second = pair
    parts, effects = describe(statement), effects_of(statement)
    operands = [operand for part in parts for operand in part.operands]
    pair["word"], pair["signal"] = word, 0
    first["flags"] &= np.uint64(0xF0000000)
    second["flags"] = first["flags"] ^ np.uint64(0 if FLAGS in effects.reads else 0xF0000000)
    if operands:
        first["p"] = 0xFF
        base, index, scale, displacement, _, kind = astuple(min(operands, key=lambda each: each.displacement))
        if index >= 0:
            extended = kind & (core.ACCESS_INDEX_UXTW | core.ACCESS_INDEX_SXTW)
            first["x"][index] = 0x7700000000 * bool(extended) + 0xFFFFFFF0
            displacement += scale * (-16 if kind & core.ACCESS_INDEX_SXTW else 0xFFFFFFF0)
        first["x"][base] = (WINDOW + FIRST_BYTE - displacement) % 2**64
    general = [number for number in range(32) if parts[0].reads >> number & 1]
    mine, others = registers(first), registers(second)
    for number in {*general, *effects.reads} - {FLAGS}:
        others[number][:] = mine[number]
    loaded, stored = (
        sum(operand.size for operand in operands if operand.kind & kind)
        for kind in (core.ACCESS_READ, core.ACCESS_WRITE)
    )
    second["memory"] = ~first["memory"]
    second["memory"][FIRST_BYTE : FIRST_BYTE + loaded] = first["memory"][FIRST_BYTE : FIRST_BYTE + loaded]
    return stored


def faults(word, stored, before, after):
    statement = parse(word)
    effects = effects_of(statement)
    writes = {number for number in range(32) if describe(statement)[0].writes >> number & 1} | effects.writes
    if after["signal"].any():
        yield "touches another address"
        return
    first, second = registers(after[0]), registers(after[1])
    width = 32 if statement.is_scalable else 16  # QEMU does not always clear the rest
    for number, old in registers(before[0]).items():
        if number in writes and first[number][:width].tobytes() != second[number][:width].tobytes():
            yield f"the result in register {number} depends on something else"
        elif number not in writes and first[number].tobytes() != old.tobytes():
            yield f"writes register {number}"
    flags = after["flags"]
    if flags[0] != (flags[1] if FLAGS in writes else before[0]["flags"]):
        yield "uses the flags"
    changed = np.flatnonzero((after["memory"] != before["memory"]).any(axis=0)).tolist()
    expected = range(FIRST_BYTE, FIRST_BYTE + stored)
    may_keep_bytes = any(transfer.is_load for transfer in effects.transfers)
    if not (set(changed) <= set(expected) if may_keep_bytes else changed == list(expected)):
        yield f"stores to {changed}"
    if after["memory"][0, expected].tolist() != after["memory"][1, expected].tolist():
        yield "stores something else"


def test_instructions_do_what_the_decoder_says(compiled, vector_length):
    emulator = shutil.which("qemu-aarch64") or pytest.skip("qemu-aarch64 is not on PATH")
    here = Path(__file__).parent
    program = compiled(
        "execute", f"-O1 -static -Wl,--no-warn-rwx-segments {here / 'execute.s'}", here / "execute.c"
    )
    vector_length(32)
    draw = random.Random(0)
    words = draw_words(draw)
    before = np.frombuffer(bytearray(draw.randbytes(2 * len(words) * STATE.itemsize)), STATE).reshape(-1, 2)
    stored = [fill(pair, word) for pair, word in zip(before, words, strict=True)]
    command = [emulator, "-cpu", "max,sve-default-vector-length=32,pauth-impdef=on", program]
    output = subprocess.run(command, input=before.tobytes(), capture_output=True, check=True).stdout
    after = np.frombuffer(output, STATE).reshape(-1, 2)
    legal = np.flatnonzero(after["signal"][:, 0] != 4)
    assert len(legal) > 1000
    found = [
        f"{parse(words[row]).mnemonic} {parse(words[row]).operands}: {fault}"
        for row in legal
        for fault in faults(words[row], stored[row], before[row], after[row])
    ]
    assert not found, "\n".join(found)
