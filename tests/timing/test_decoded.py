"""The decoder runs once for a block, and a failure to import it is named."""

import platform
import sys
from collections import Counter

import pytest

import roofbench as rb
from roofbench._code.isa import interface, native

MODEL = rb.RooflineModel("core", {"fp64": 32e9, "fp32": 64e9}, {"l1": 128e9}, metadata={"clock_hertz": 2e9})
# Each loop loads a constant, and so needs every analysis.
LOOPS = {
    "x86": "1: addsd 2f(%rip), %xmm0; dec %rax; jnz 1b; .section .rodata; 2: .double 1.5",
    "aarch64": "1: ldr d1, 2f; fadd d0, d0, d1; subs x0, x0, 1; b.ne 1b; 2: .double 1.5",
}


def forget_blocks():
    interface.short_blocks.cache_clear()
    interface.long_blocks.cache_clear()


@pytest.fixture
def passes(timing_host, monkeypatch):
    """Counts how often each run of bytes is given to the decoder."""
    counts = Counter()
    split = native.native_isa().split

    def counted(code):
        counts[code] += 1
        return split(code)

    forget_blocks()
    monkeypatch.setitem(vars(native.native_isa()), "split", counted)
    return counts


def test_reading_timing_placing_and_printing_share_one_pass(cli, passes, tmp_path):
    try:
        (block,) = rb.assemble(LOOPS[native.PACKAGE])
    except rb.UnsupportedHostError as error:
        pytest.skip(str(error))
    assert block.constants
    forget_blocks()
    passes.clear()
    MODEL.save(model := tmp_path / "model.json")
    done = cli("time", "--asm", LOOPS[native.PACKAGE], "--roofline", "--model", model, "--budget", 0.01)
    assert (done.status, "FLOP" in done.stdout) == (0, True), done.stderr
    assert passes == {bytes.fromhex(block.hex): 1}


def test_explaining_a_failure_takes_no_further_pass(cli, passes, sample):
    blocks = sample.faulting, sample.system_call
    done = cli("time", *blocks, "--budget", 0.01)
    assert ("fault" in done.stdout, "rejected" in done.stdout) == (True, True)
    assert passes == dict.fromkeys(map(bytes.fromhex, blocks), 1)


@pytest.mark.parametrize(("count", "padding"), [(2000, 0), (100, 1000)])
def test_the_cache_forgets_old_blocks(passes, numbered_block, sample, count, padding):
    codes = [bytes.fromhex(numbered_block(number) + sample.nop * padding) for number in range(count)]
    for code in [*codes, codes[-1], codes[0]]:
        native.decoded(code)
    assert (passes[codes[0]], passes[codes[-1]]) == (2, 1)


@pytest.fixture
def load_without_decoder(monkeypatch):
    """Loads the x86 instruction set on a pretended platform, where its decoder is nowhere on the path."""

    def load(system, machine, path=()):
        with monkeypatch.context() as patch:
            patch.delitem(sys.modules, "iced_x86", raising=False)
            patch.setattr(sys, "path", list(map(str, path)))
            patch.setattr(sys, "platform", system)
            patch.setattr(platform, "machine", lambda: machine)
            patch.setattr(native.core, "HAS_TIMING", True)
            with pytest.raises(rb.RoofbenchError) as caught:
                native._load.__wrapped__("x86")
        return caught.value

    return load


@pytest.mark.parametrize(("system", "machine"), [("darwin", "x86_64"), ("linux", "riscv64")])
def test_a_platform_without_a_decoder_is_unsupported(load_without_decoder, system, machine):
    assert isinstance(load_without_decoder(system, machine), rb.UnsupportedHostError)


def test_a_required_decoder_that_cannot_be_found_is_an_error(load_without_decoder):
    error = load_without_decoder("linux", "x86_64")
    assert not isinstance(error, rb.UnsupportedHostError)
    assert "No module named 'iced_x86'" in str(error)


@pytest.mark.parametrize("system", ["linux", "darwin"])
@pytest.mark.parametrize("kind", ["ImportError", "PermissionError"])
def test_a_broken_decoder_is_reported_with_its_cause(load_without_decoder, tmp_path, system, kind):
    (tmp_path / "iced_x86.py").write_text(f"raise {kind}('the real cause')")
    error = load_without_decoder(system, "x86_64", [tmp_path])
    assert not isinstance(error, rb.UnsupportedHostError)
    assert "the real cause" in str(error)
