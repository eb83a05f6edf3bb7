import json
import pickle
import shutil
import struct

import pytest

import roofbench as rb

pytestmark = pytest.mark.usefixtures("assembler")
MULTIPLY, ADD = "480fafc3", "4801d8"  # rax with rbx
REGIONS = """\
    .text
    xor %ecx, %ecx
# LLVM-MCA-BEGIN outer
    imul %rbx, %rax  # LLVM-MCA-BEGIN inner part
    add %rbx, %rax   # LLVM-MCA-END inner part
    nop
# LLVM-MCA-END outer
    xor %ecx, %ecx
    # LLVM-MCA-BEGIN
again:
    add %rbx, %rax
    jnz again
"""


@pytest.fixture(params=["as", "llvm-mc"])
def each_assembler(request, monkeypatch, tmp_path):
    if not (tool := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not on PATH")
    (tmp_path / request.param).symlink_to(tool)
    monkeypatch.setenv("PATH", str(tmp_path))


def codes(text, **options):
    return [block.hex for block in rb.assemble(text, **options)]


@pytest.mark.usefixtures("each_assembler")
@pytest.mark.parametrize(
    "text",
    [
        "imulq %rbx, %rax; add %rbx, %rax",
        "imul rax, rbx; add rax, rbx",
        "IMUL RAX,RBX\r\nADD\xa0RAX,RBX\r",
        ".intel_syntax\nimul rax, rbx\n.att_syntax\n.byte 0x48, 0x01, 0xd8",
        ".intel_syntax noprefix\nimul rax, rbx\n.att_syntax\nadd %rbx, %rax",
        "; it's 50%rax\nimul rax, rbx // one\n/* two\n#three */ add rax, rbx # %rax",
        '.data\n.ascii "# %rax /*"\n.text\nstart: imul rax, rbx\nunused: add rax, rbx\n.addrsig',
        ".macro twice op\n\\op %rbx, %rax\n.endm\ntwice imul\ntwice add",
    ],
)
def test_the_same_code_however_it_is_written(text):
    assert codes(text) == [MULTIPLY + ADD]


def test_syntax_can_be_forced():
    assert codes("push 1") == ["6a01"]
    assert codes("pushq 1", syntax="att") == ["ff342501000000"]


@pytest.mark.usefixtures("each_assembler")
@pytest.mark.parametrize("closing", ["ret", "rep ret", "jne .Lelsewhere", "jmp *%rax", "call f@PLT"])
def test_a_closing_branch_is_dropped_and_flagged(closing):
    (block,) = rb.assemble(f"add %rbx, %rax; {closing}; .p2align 4")
    assert (block.hex, block.flags, block.is_loop) == (ADD, ("branch_dropped",), False)


def test_a_loop_is_timed_as_one_unless_told_otherwise(quickly):
    (block,) = pickle.loads(pickle.dumps(rb.assemble("1: add rax, rbx; jnz 1b")))
    assert (quickly(block).conditions.mode, quickly(block).conditions.loop_branch) == ("loop", "own")
    assert quickly(block, mode="unroll").conditions.mode == "unroll"


def test_a_system_call_or_a_trap_is_no_closing_branch(quickly):
    statuses = [quickly(*rb.assemble(f"nop; {text}")).status for text in ("syscall", "ud2")]
    assert statuses == ["rejected", "illegal"]


@pytest.mark.usefixtures("each_assembler")
def test_regions_nest_and_may_stay_open():
    blocks = [(block.name, block.hex, block.is_loop) for block in rb.assemble(REGIONS)]
    assert blocks == [
        ("outer", MULTIPLY + ADD + "90", False),
        ("inner part", ADD, False),
        ("asm:9", ADD, True),
    ]


def test_only_innermost_loops_are_loops():
    blocks = rb.assemble(
        "outer: inc r8\n"
        "few: addss xmm0, xmm1; jnz few\n"
        "calling: inc r9; call f; jnz calling\n"
        "many: addps xmm2, xmm1; jz other; mulps xmm3, xmm1; jmp join\n"
        "other: inc r10; join: inc r11; jnz many\n"
        "jnz outer"
    )
    assert [(block.hex, block.flops, block.is_loop) for block in blocks] == [
        (*codes("addps xmm2, xmm1; mulps xmm3, xmm1; inc r11"), 8, True),
        (*codes("addss xmm0, xmm1"), 1, True),
        (*codes("inc r9"), 0, True),
        *((*codes(f"inc {register}"), 0, False) for register in ("r8", "r9", "r10")),
    ]
    assert ["one_path" in block.flags for block in blocks[:3]] == [True, False, False]
    assert ["makes_calls" in block.flags for block in blocks[:3]] == [False, False, True]


@pytest.mark.usefixtures("each_assembler")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('/* a\nb */\n# 40 "inline.c" 1\nnop\nfrob rax  # why', r"^asm:5: .*\n    frob rax # why$"),
        ("add rax, rbx ; sum them", "`;` starts another instruction"),
        ("add %rbx, %rax; incq rax", "register rax is written %rax"),
        ("nop\n#define N 4", "asm:2: this needs the C preprocessor"),
        ("# nothing", "nothing to time"),
        ("ret", "nothing to time"),
        ("nop\n# LLVM-MCA-END", "asm:2: .* no LLVM-MCA-BEGIN"),
        ("# LLVM-MCA-BEGIN\n# LLVM-MCA-BEGIN", "asm:2: the region from line 1"),
        ("# LLVM-MCA-BEGIN a\n# LLVM-MCA-BEGIN b\n# LLVM-MCA-END", "asm:3: .* must name one"),
        ("# LLVM-MCA-BEGIN\nnop\n.data\n# LLVM-MCA-END", "asm:1: .* its own section"),
        ("nop\n# LLVM-EXEGESIS-DEFREG RZX 1", "asm:2: 'RZX' is not"),
        ("# LLVM-EXEGESIS-DEFREG AL 100", "does not fit the 8 bits"),
        ("# LLVM-EXEGESIS-DEFREG RAX ten", "not a hexadecimal"),
        ("# LLVM-EXEGESIS-MEM-DEF a 4096", "NAME BYTES HEX"),
        ("# LLVM-EXEGESIS-MEM-MAP a 65536", "defines 'a'"),
        ("# LLVM-EXEGESIS-MEM-DEF a 8 01" + "\n# LLVM-EXEGESIS-MEM-MAP a 65536" * 33, "asm:34: .* the limit"),
        ("# LLVM-EXEGESIS-DEFINE RAX", "none of DEFREG"),
    ],
)
def test_errors_name_the_users_line(text, message):
    with pytest.raises(rb.InputError, match=message):
        rb.assemble(text)


def test_a_mistyped_register_is_not_passed_over(cli):
    with pytest.warns(rb.InputWarning, match="'rbz' is not a register"):
        rb.assemble("add rax, rbz")
    assert "warning: asm: 'rbz'" in cli("time", "--asm", "add rax, rbz", "--budget", "0.002").stderr


def test_without_an_assembler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(rb.UnsupportedHostError, match="binutils"):
        rb.assemble("nop")


def faults_unless_equal(first, second):
    """Reads address zero unless they are equal."""
    return f"cmp {first}, {second}; mov r14d, 0; mov r13d, 0x300000; cmove r14, r13; mov r14, [r14]\n"


def test_exegesis_annotations_reach_the_block(quickly):
    (block,) = rb.assemble(
        "# LLVM-EXEGESIS-DEFREG RSI 200000\n# LLVM-EXEGESIS-DEFREG BL 34\n# LLVM-EXEGESIS-DEFREG BH 12\n"
        "# LLVM-EXEGESIS-DEFREG XMM1 fe\n# LLVM-EXEGESIS-LIVEIN RDI\n# LLVM-EXEGESIS-LOOP-REGISTER R12\n"
        "# LLVM-EXEGESIS-MEM-DEF table 4096 1234\n# LLVM-EXEGESIS-MEM-MAP table 2097152\n"
        + faults_unless_equal("word ptr [rsi + 4094]", "bx")
        + "movq rax, xmm1\n"
        + faults_unless_equal("rax", -2)
    )
    assert block.flags == ()
    assert quickly(block).cycles is not None
    assert quickly(block, registers={"rbx": 0x1235}).status == "fault"


@pytest.mark.parametrize("annotation", ["DEFREG EFLAGS 1", "SNIPPET-ADDRESS 200000"])
def test_an_annotation_that_cannot_be_followed_is_flagged(annotation):
    assert rb.assemble(f"# LLVM-EXEGESIS-{annotation}\nnop")[0].flags == ("annotation_ignored",)


@pytest.mark.usefixtures("each_assembler")
@pytest.mark.parametrize("operand", ["[rip + {}]", "[{}]"])
def test_constants_hold_their_values(quickly, operand):
    def check(expected):
        return rb.assemble(
            ".section .rodata; .balign 16; first: .double 1.5, 2.5; second: .double 3.5\n.text\n"
            f"1: movhps xmm0, qword ptr {operand.format('second')}; jz 2f\n"
            f"movlps xmm0, qword ptr {operand.format('first + 8')}; haddpd xmm0, xmm0; movq rax, xmm0\n"
            f"movabs rbx, {struct.unpack('<Q', struct.pack('<d', expected))[0]}\n"
            + faults_unless_equal("rax", "rbx")
            + "jnz 1b; 2:"
        )[0]

    assert quickly(check(6.0)).cycles is not None
    assert quickly(check(5.0)).status == "fault"
    assert "constants_replaced" in quickly(check(6.0), memory="bhive", memory_fill=0x4008 << 48).flags


@pytest.mark.usefixtures("each_assembler")
@pytest.mark.parametrize("operand", ["[rip + {}]", "[rip + {}@GOTPCREL]", "fs:[{}@tpoff]"])
def test_operands_share_data_only_if_they_name_one_symbol(quickly, operand):
    a, b = (f"qword ptr {operand.format(name)}" for name in "ab")
    (block,) = rb.assemble(f"mov {a}, 5; mov {b}, 6; mov rax, {a}\n" + faults_unless_equal("rax", 5))
    assert quickly(block).cycles is not None


def test_the_command_mixes_every_kind_of_input(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/body.inc").write_text("add %rbx, %rax\n")
    (tmp_path / "sub/b.S").write_text('\ufeff.include "body.inc"', encoding="utf-8")
    (tmp_path / "r.s").write_text(REGIONS)
    (tmp_path / "a.hex").write_text("50\n")
    done = cli(
        "time",
        "90",
        "--asm",
        "nop",
        *["-i", "r.s", "-i", "a.hex", "-i", "sub/b.S", "--json", "--budget", "0.002"],
    )
    rows = json.loads(done.stdout)["rows"]
    names = [None, "asm", "r.s:outer", "r.s:inner part", "r.s:9", "a.hex", "sub/b.S"]
    assert [row["name"] for row in rows] == names
    assert [row["mode"] == "loop" for row in rows] == [name == "r.s:9" for name in names]
    assert rows[-1]["hex"] == ADD


def test_the_terminal_shows_every_instruction(cli):
    text = ";".join(f"add rax, {number}" for number in range(0x10, 0x40))
    for given in (["--asm", text], codes(text)):
        shown = cli("time", *given, "--budget", "0.002").stdout
        assert all(f"add rax, {number:#x}\n" in shown for number in range(0x10, 0x40))


def test_an_unmatched_bracket_is_an_error_with_either_assembler():
    with pytest.raises(rb.InputError, match=r":2: unmatched bracket"):
        rb.assemble("nop  # a[\nadd rax, [rbx\nnop")
