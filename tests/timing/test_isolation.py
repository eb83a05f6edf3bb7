import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

import roofbench as rb
from roofbench._blocks.settings import Settings
from roofbench._native import core

pytestmark = pytest.mark.usefixtures("timing_host")
RAN = ("ok", "noisy")
UNLESS_RAX_IS_ZERO = "neg rax; sbb rcx, rcx; shl rcx, 63; cmp byte ptr [rcx + 0x40000000], 0"
CODE_ADDRESS = 0x500000000000


@pytest.fixture
def one_core():
    """Makes consecutive calls share one sandbox."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    yield
    os.sched_setaffinity(0, allowed)


@pytest.fixture
def undecoded():
    """Runs code that the decoder would have turned away, to test what stands behind it."""
    from roofbench._blocks.monitor import Monitor
    from roofbench._blocks.starts import starts
    from roofbench._blocks.unrolling import Unrolling
    from roofbench._code.isa.native import decoded

    monitor = Monitor(min(os.sched_getaffinity(0)), "auto")

    def run(code):
        block = msgspec.structs.replace(decoded(b"\x90").block, code=bytes.fromhex(code))
        start = next(starts(block, Settings()))
        goal = (1, 0, 1, core.FIRST_FIGURE)
        monitor.send(
            core.request_message(
                0, block, start, Unrolling((1, 2), 2), may_overflow_cache=True, timeout=0.01, goal=goal
            )
        )
        while not (replies := [reply for reply in monitor.receive() if reply.number is not None]):
            pass
        return replies[0]

    with closing(monitor):
        yield run


def python(program, **options):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(program)], stdout=subprocess.PIPE, **options
    )


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    "text",
    [
        "mov eax, 39; syscall",
        "mov eax, 11; syscall",  # munmap, which the runner itself may call
        "mov eax, 0x40000027; syscall",  # x32
        "mov eax, 20; int 0x80",
        "mov rax, 0xffffffffff600000; mov esp, 0x100000; xor edi, edi; xor esi, esi; call rax",  # vsyscall
    ],
)
def test_the_filter_stops_system_calls_by_every_route(undecoded, asm, text):
    reply = undecoded(asm(text))
    # A kernel without 32-bit calls or the vsyscall page refuses those routes with a fault.
    expected = {signal.SIGSYS} if "syscall" in text else {signal.SIGSYS, signal.SIGSEGV}
    assert reply.outcome == "signalled"
    assert reply.signal in expected
    assert undecoded("90").outcome == "ran"


@pytest.mark.usefixtures("x86_host")
def test_an_endless_loop_is_stopped(undecoded):
    assert undecoded("ebfe").outcome == "timed_out"
    assert undecoded("90").outcome == "ran"


@pytest.mark.parametrize(
    ("features", "vandal", "witness"),
    [
        ([], "std", "pushfq; pop rax; and eax, 0x400"),
        ([], "push 0x40202; popfq", "pushfq; pop rax; and eax, 0x40000"),
        ([], "push 0x302; popfq", "pushfq; pop rax; and eax, 0x100"),
        ([], "push 0x6000; ldmxcsr [rsp]; pop rax", "stmxcsr [rbx]; mov eax, [rbx]; xor eax, 0x9fff"),
        ([], "push 0; fldcw [rsp]; pop rax; fld1", "fnstcw [rbx]; movzx eax, word ptr [rbx]; xor eax, 0x37f"),
        ([], "mov dword ptr [0x200000], 1", "mov eax, [0x200000]; dec eax; setz al; movzx eax, al"),
        ([], "mov eax, 0x2b; mov es, eax; mov fs, eax; mov gs, eax", "mov eax, es; mov ebx, fs; or eax, ebx"),
        (["fsgsbase"], "xor eax, eax; wrfsbase rax; wrgsbase rax", "rdfsbase rax; sub rax, 0x12345600"),
        (["ospke"], "xor ecx, ecx; xor edx, edx; mov eax, 3; wrpkru", "xor ecx, ecx; rdpkru; and eax, 3"),
        (["ospke"], "xor ecx, ecx; xor edx, edx; mov eax, 8; wrpkru", "xor ecx, ecx; rdpkru; and eax, 8"),
    ],
)
def test_no_state_reaches_the_next_block(quickly, asm, needs, one_core, features, vandal, witness):
    needs(*features)
    witness = asm(f"{witness}; {UNLESS_RAX_IS_ZERO}")
    if quickly(witness).status not in RAN and features:
        pytest.skip("this kernel does not let programs use that state")
    assert quickly(asm(vandal)).status in (*RAN, "fault")
    after = quickly(witness)
    assert (after.status in RAN, after.conditions.start) == (True, "separate"), after.detail


def test_blocks_that_share_a_job_each_find_their_own_memory_and_vectors(asm, one_core):
    def witness(text):
        return asm(f"{text}; setz al; movzx eax, al; {UNLESS_RAX_IS_ZERO}")

    blocks = [
        asm("mov dword ptr [0x200000], 1; mov qword ptr [rbx], 0"),
        witness("cmp dword ptr [0x200000], 1"),
        asm("pxor xmm3, xmm3"),
        witness("movq rax, xmm3; test rax, rax"),
        witness("cmp qword ptr [rbx], 0"),
    ]
    timings = rb.time_blocks(blocks * 40, budget=0.002)
    assert {(one.status in RAN, one.conditions.start, one.flags) for one in timings} == {
        (True, "separate", ())
    }


def test_a_block_that_fails_in_a_shared_job_takes_no_other_with_it(asm, one_core):
    # Neither has a memory operand, so they have no trial run. The second faults once in many runs.
    always, rarely = (
        asm("xor ecx, ecx; div ecx"),
        asm("rdtsc; shr eax, 6; and eax, 1023; mov ecx, eax; cdq; div ecx"),
    )
    timings = rb.time_blocks(["4801d8", always, "90", rarely] * 20, budget=0.002)
    assert [timing.status in RAN for timing in timings[::2]] == [True] * 40
    assert {timing.status for timing in timings[1::4]} == {"fault"}


def test_the_harness_cannot_be_overwritten(quickly, asm):
    timing = quickly(asm(f"mov rax, {CODE_ADDRESS}; mov byte ptr [rax], 0xc3"))
    assert timing.status == "fault"
    assert "belongs to the harness" in timing.detail


@pytest.mark.parametrize("text", ["rdgsbase rax", "rdfsbase rax"])
def test_the_address_of_the_timings_cannot_be_read(quickly, asm, needs, text):
    needs("fsgsbase")
    assert quickly(asm(f"{text}; shr rax, 40; {UNLESS_RAX_IS_ZERO}")).status in (*RAN, "illegal")


def test_stores_through_gs_land_in_the_blocks_own_memory(quickly, asm):
    sweep = "; ".join(f"mov qword ptr gs:[{offset}], 0" for offset in range(2048, 2304, 8))
    timing = quickly(asm(sweep))
    assert (timing.status in RAN, timing.pages) == (True, 1)


@pytest.mark.usefixtures("x86_host")
def test_no_encoding_keeps_a_use_of_gs():
    import iced_x86 as iced

    from roofbench._base.status import NotTimeableError
    from roofbench._code.isa.native import decoded

    choose = random.Random(0)
    opcodes = [
        b"\x8c",
        b"\x8e",
        b"\x0f\xa8",
        b"\x0f\xa9",
        b"\x0f\xb5",
        b"\x0f\xae",
        b"\x8b",
        b"\xa4",
        b"\xc5\xf8\x10",
    ]
    rewritten = 0
    for _ in range(20_000):
        prefixes = bytes(choose.choices(b"\x65\x64\x2e\x66\x67\xf3\x48\x41", k=choose.randrange(4)))
        raw = prefixes + choose.choice(opcodes) + choose.randbytes(6)
        code = raw[: iced.Decoder(64, raw).decode().len]
        try:
            after = decoded(code).block.code
        except NotTimeableError:
            continue
        (instruction,) = iced.Decoder(64, after)
        assert "gs" not in str(instruction), code.hex()
        assert instruction.segment_prefix != iced.Register.GS
        rewritten += after != code
    assert rewritten > 1000


@pytest.mark.usefixtures("x86_host")
def test_random_instructions_each_get_a_row():
    import iced_x86 as iced

    noise = random.Random(1).randbytes(12_000)
    encodings = [noise[one.ip : one.next_ip] for one in iced.Decoder(64, noise) if not one.is_invalid]
    blocks = [b"".join(encodings[index : index + 2]) for index in range(0, len(encodings), 2)]
    timings = rb.time_blocks([*blocks, "90"], budget=1e-6)
    assert len(timings) == len(blocks) + 1
    assert timings[-1].status in RAN
    assert not any("killed" in timing.detail for timing in timings)


def test_the_runner_holds_one_file_and_can_write_nothing_else(quickly, descendants, sample):
    quickly(sample.nop)
    runners = [pid for pid, name in descendants(os.getpid()).items() if name.startswith("roofbench-run")]
    assert runners
    for pid in runners:
        assert [path.name for path in Path(f"/proc/{pid}/fd").iterdir()] == ["3"]
        writable = [line for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if " rw" in line]
        assert all("memfd:roofbench" in line for line in writable)
        assert "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()


@pytest.mark.parametrize("victim", ["roofbench-run", "roofbench-mon"])
def test_a_killed_process_is_replaced_in_mid_batch(quickly, descendants, victim, sample):
    quickly(sample.nop)

    def blocks():
        for number in range(600):
            if number == 300:
                pids = [pid for pid, name in descendants(os.getpid()).items() if name.startswith(victim)]
                assert pids
                for pid in pids:
                    os.kill(pid, signal.SIGKILL)
            yield sample.load

    assert [timing.status in RAN for timing in rb.time_blocks(blocks(), budget=0.002)] == [True] * 600


@pytest.mark.parametrize("is_busy", [False, True])
def test_no_child_outlives_a_killed_parent(descendants, is_busy, sample):
    program = f"""
        import itertools, subprocess, sys, time, roofbench as rb
        from roofbench._blocks import pool
        rb.time_block("{sample.nop}", budget=0.01)
        # This one keeps the monitors' pipes open, so that they never see the end of their input.
        pipes = [pipe.fileno() for one in pool._idle for pipe in (one._requests, one._replies)]
        subprocess.Popen(["cat"], pass_fds=pipes)
        print(flush=True)
        rb.time_blocks(itertools.repeat("{sample.nop}"), workers=1) if {is_busy} else time.sleep(600)
    """
    with python(program, stdin=subprocess.PIPE) as parent:
        parent.stdout.readline()
        ours = [pid for pid, name in descendants(parent.pid).items() if name.startswith("roofbench")]
        parent.kill()
        parent.wait()
        assert len(ours) >= 2
        wait_until(lambda: all(map(has_ended, ours)))


def test_threads_come_and_go(quickly, sample):
    for _ in range(2):
        with ThreadPoolExecutor(3) as threads:
            assert [timing.status in RAN for timing in threads.map(quickly, [sample.nop] * 9)] == [True] * 9


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_copy_gets_its_own_sandbox(quickly, sample):
    quickly(sample.nop)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(quickly, (sample.add,)).status in RAN
    assert quickly(sample.nop).status in RAN


def test_the_callers_own_children_and_reaper_are_undisturbed(sample):
    program = f"""
        import os, signal, time, roofbench as rb
        reaped = []
        signal.signal(signal.SIGCHLD, lambda *_: reaped.append(os.waitpid(-1, os.WNOHANG)))
        rb.time_block("{sample.nop}", budget=0.01)
        child = os.posix_spawn("/bin/sh", ["sh", "-c", "exit 7"], {{}})
        assert all(one.cycles is not None for one in rb.time_blocks(["{sample.load}"] * 200, budget=0.002))
        while not reaped:
            time.sleep(0.01)
        assert reaped == [(child, 7 << 8)], reaped
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    """
    with python(program) as process:
        assert process.wait() == 0


def test_descriptors_do_not_pile_up(quickly, sample):
    rb.time_blocks([sample.nop] * 200, budget=0.002)
    before = len(list(Path("/proc/self/fd").iterdir()))
    for _ in range(5):
        next(rb.iter_block_timings(["zz", *[sample.nop] * 200], budget=0.002))
        rb.time_blocks([sample.nop, sample.illegal] * 100, budget=0.002)
    assert len(list(Path("/proc/self/fd").iterdir())) <= before + 2 * os.cpu_count()


def test_an_ordinary_user_can_time_blocks(sample):
    if os.getuid() != 0:
        pytest.skip("every other test already runs as an ordinary user")
    # Python and the package may lie where that user cannot look, so root first imports what timing needs, by
    # timing a block, and copies the programs. The user then starts a monitor of its own.
    program = f"""
        import os, shutil, tempfile, pathlib, roofbench as rb
        from roofbench._blocks import monitor, pool
        rb.time_block("{sample.nop}", budget=0.01)
        pool.close_all()
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            os.chown(folder, 65534, 65534)
            monitor._MONITOR = pathlib.Path(shutil.copy(monitor._MONITOR, folder))
            monitor._RUNNER = pathlib.Path(shutil.copy(monitor._RUNNER, folder))
            os.setgroups([]), os.setgid(65534), os.setuid(65534)
            print(rb.time_block("{sample.load}", budget=0.01).status)
    """
    with python(program, text=True) as process:
        assert process.stdout.read().strip() in RAN


def test_denied_ptrace_is_named_with_its_cure(tmp_path, sample):
    compiler = shutil.which("cc") or pytest.skip(
        "there is no C compiler to build the library that denies ptrace"
    )
    source = "#include <errno.h>\nlong ptrace(void) { errno = EPERM; return -1; }"
    library = tmp_path / "deny.so"
    subprocess.run(
        [compiler, "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True
    )
    for command, stream in ((f"time {sample.nop}", "stderr"), ("doctor", "stdout")):
        done = subprocess.run(
            [sys.executable, "-m", "roofbench", *command.split()],
            env={**os.environ, "LD_PRELOAD": str(library)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 1
        assert "needs ptrace" in getattr(done, stream)
        assert "SYS_PTRACE" in getattr(done, stream)
