"""Assembly as people carry it around gives the blocks that its binary would."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import roofbench as rb
from roofbench._code.isa.native import decoded

pytestmark = pytest.mark.usefixtures("assembler")
PASTED = Path(__file__).parent / "pasted"
SCALE = "movsd xmm0, [rsi+rax*8]; mulsd xmm0, xmm1; movsd [rdi+rax*8], xmm0; add rax, 1; cmp rdx, rax"
VADD = (
    "movsd xmm0, [rdx+rax*8]; mulsd xmm0, xmm1; addsd xmm0, [rsi+rax*8]; movsd [rdi+rax*8], xmm0; "
    "add rax, 1; cmp rcx, rax"
)


def code(block):
    return "; ".join(text for _, text in decoded(bytes.fromhex(block.hex)).listing)


@pytest.mark.parametrize(
    ("name", "first", "is_loop", "count"),
    [
        ("ce_string_first", "push r12; addsd xmm0, xmm1; pop r12", False, 1),
        ("osaca_markers", "add rax, rbx", False, 1),
        ("iaca_markers", "imul rbx, rbx; add rbx, 1; dec rcx", True, 1),
        ("nasm_size", "mov rax, [rax]; movsd xmm0, [rdi+rsi*8]", False, 1),
        ("semicolon_comment", "add rax, rbx; dec rdx", True, 1),
        ("exegesis_5_bytes", "mov [rdi], rsi", False, 1),
        ("ce_demangled", SCALE, True, 3),
        ("msvc_label", "vmulsd xmm0, xmm1, [rcx+rax]; add rax, 8; sub rdx, 1", True, 1),
        ("objdump_listing", VADD, True, 3),
        ("gdb_listing", VADD, True, 3),
        (
            "perf_annotate",
            "vmovupd ymm0, [rsi+rax]; vaddpd ymm0, ymm0, [rdx+rax]; vmovupd [rdi+rax], ymm0; add rax, "
            "0x20; cmp rcx, rax",
            True,
            1,
        ),
    ],
)
def test_pasted_files(name, first, is_loop, count):
    blocks = rb.read_blocks(PASTED / f"{name}.s")
    assert (code(blocks[0]), blocks[0].is_loop, len(blocks)) == (first, is_loop, count)


def test_a_constant_before_its_function_is_loaded_and_not_run():
    (block,) = rb.read_blocks(PASTED / "ce_constant_first.s")
    assert re.fullmatch(r"mulss xmm0, \[rip.*\]", code(block))
    assert [word for _, word in block.constants] == [0x3F000000]


def test_bytes_that_only_a_branch_names_are_code():
    assert rb.assemble("top: .byte 0x48, 0x01, 0xd8\n dec rcx\n jnz top")[0].hex.startswith("4801d8")


def test_demangled_names_are_kept_and_their_uses_assemble():
    text = (
        "std::vector<int, std::allocator<int> >::grow(unsigned long) const:\n"
        "        mov     edi, OFFSET FLAT:std::cout\n"
        "        call    operator new(unsigned long)\n"
        "        ret\n"
        "table::size:\n"
        "        .long   5\n"
        "main:\n"
        "        add     eax, DWORD PTR table::size[rip]\n"
        "        jmp     std::vector<int, std::allocator<int> >::grow(unsigned long) const\n"
    )
    with pytest.raises(rb.InputError, match=r"has the functions 'std::vector<int.* const', 'main'$"):
        rb.assemble(text)


NASM = """
default rel
section .rodata
half: dq 0.5            ; a constant
section .text
global scale
scale:
    movsd xmm1, [rel half]
    mov ecx, 0FFh       ; the count
    align 16
.next:
    mulsd xmm1, qword [rdi+rcx*8]
    dec ecx
    jnz short .next
    ret
other:
.next:
    dec edx
    jnz .next
"""
MSVC = """
x$ = 8
__real@3fe0000000000000 DQ 03fe0000000000000r ; 0.5
void scale(double *,int) PROC                 ; scale, COMDAT
        movsd   xmm1, QWORD PTR __real@3fe0000000000000
        npad    3
$LL4@scale:
        mulsd   xmm1, QWORD PTR x$[rcx]
        sub     edx, 10H
        jne     SHORT $LL4@scale
        ret     0
void scale(double *,int) ENDP                 ; scale
"""


@pytest.mark.parametrize(
    ("text", "loop"),
    [(NASM, "mulsd xmm1, [rdi+rcx*8]; dec ecx"), (MSVC, "mulsd xmm1, [rcx+8]; sub edx, 0x10")],
)
def test_other_assemblers_habits(text, loop):
    blocks = rb.assemble(text)
    assert code(blocks[0]) == loop
    assert [word for block in blocks for _, word in block.constants] == [0x3FE0000000000000]


def test_a_semicolon_is_never_taken_either_way_in_silence():
    with pytest.warns(rb.InputWarning, match="asm:1: `; inc rax` is run as an instruction"):
        assert code(rb.assemble("add rax, rbx ; inc rax\ndec rdx")[0]) == "add rax, rbx; inc rax; dec rdx"
    assert code(rb.assemble("add rax, rbx ; the sum so far\ndec rdx")[0]) == "add rax, rbx; dec rdx"
    with pytest.warns(rb.InputWarning, match="asm:2: `; inc rax` is taken for a comment"):
        assert code(rb.assemble("add rax, rbx ; the sum\ndec rdx ; inc rax")[0]) == "add rax, rbx; dec rdx"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.s", (PASTED / "code32.s").read_text(), r"a.s:1: `.code32` makes code"),
        ("a.asm", "%define N 4\nadd rax, N\n", "nasm -f elf64"),
        ("a.c", "int f(int x) { return x; }\n", "compile it first"),
        ("a.s", "#include <math.h>\nint f(int x) {\n return x; }\n", "compile it first"),
        (
            "a.s",
            re.sub(".*mulsd.*\n", "", (PASTED / "gdb_listing.s").read_text()),
            "a.s:7: .* lines are missing",
        ),
        ("a.s", re.sub(".*mulsd.*\n", "", (PASTED / "objdump_listing.s").read_text()), "lines are missing"),
        ("a.csv", "block,what\n50,4801d8\n51,d8c1\n", "name the blocks' column hex"),
    ],
)
def test_refusals(cli, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    done = cli("time", "-i", tmp_path / name)
    assert done.status == 1
    assert re.search(message, done.stderr)


def test_a_column_of_code_wins_over_one_of_numbers():
    assert [block.hex for block in rb.read_blocks(PASTED / "block_ids.csv")] == ["4801d8", "d8c1", "480fafc0"]


@pytest.mark.parametrize("name", ["gdb_listing", "perf_annotate", "ce_demangled"])
def test_pasted_text_needs_no_suffix(tmp_path, name):
    shutil.copy(PASTED / f"{name}.s", tmp_path / "paste.txt")
    assert rb.time_table(tmp_path / "paste.txt", budget=0.01)["mode"][0] == "loop"


def test_perfs_plain_output_with_source_lines():
    text = """ Percent |      Source code & Disassembly of a.out for cycles
         :      0000000000401130 <sum>:
         :      for (long i = 0; i < n; i++)
    0.00 :   401130:       xor    %eax,%eax
         :      s += x[i];
   97.10 :   401132:       addsd  (%rsi,%rax,8),%xmm0
    2.90 :   401137:       inc    %rax
    0.00 :   40113a:       cmp    %rax,%rdi
    0.00 :   40113d:       jne    401132 <sum+0x2>
    0.00 :   40113f:       ret
"""
    loop = rb.assemble(text)[0]
    assert (loop.name, loop.line_offset, code(loop)) == (
        "sum+0x2",
        0x32,
        "addsd xmm0, [rsi+rax*8]; inc rax; cmp rdi, rax",
    )


LISTERS = {
    "objdump": "objdump -d",
    "objdump, Intel": "objdump -d -M intel",
    "objdump, with source": "objdump -dS -w",
    "objdump, no bytes": "objdump -d --no-show-raw-insn",
    "objdump, Intel, no bytes": "objdump -d -M intel --no-show-raw-insn",
    "gdb": "disassemble",
    "gdb, Intel": "disassemble",
    "gdb, with bytes": "disassemble /r",
}


@pytest.mark.parametrize(
    "options", ["-O2", "-O3 -march=skylake", "-O3 -march=icelake-server -mprefer-vector-width=512"]
)
@pytest.mark.parametrize("source", ["own", "corpus"])
def test_every_form_of_a_build_gives_the_same_blocks(compiled, request, tmp_path, options, source):
    if not (shutil.which("objdump") and shutil.which("gdb")):
        pytest.skip("it needs objdump and gdb")
    sources = [request.getfixturevalue("corpus") / "loops/loops.c"] if source == "corpus" else []
    library = compiled("k.so", f"{options} -g -shared -fPIC -nostartfiles", *sources)
    symbols = [symbol.name for symbol in rb.list_symbols(library)]

    def described(path, *, exactly=True):
        blocks = sorted(rb.read_blocks(path, symbol=symbols), key=lambda block: (block.name, block.is_loop))
        if exactly:
            return [
                (each.name, each.hex, each.is_loop, each.line_offset, each.closing_branch) for each in blocks
            ]
        # Before linking, the constants lie at other distances.
        return [(each.name, re.sub(r"rip[+-]\w+", "rip", code(each)), each.is_loop) for each in blocks]

    assert described(compiled("k.s", f"{options} -S -fPIC", *sources), exactly=False) == described(
        library, exactly=False
    )
    for form, command in LISTERS.items():
        arguments = [*command.split(), library]
        if form.startswith("gdb"):
            steps = [f"set disassembly-flavor {'intel' if 'Intel' in form else 'att'}"]
            steps += [f"{command} '{symbol}'" for symbol in symbols]
            arguments = ["gdb", "-nx", "-batch", *(f"-ex={step}" for step in steps), library]
        (tmp_path / "listing.txt").write_text(subprocess.check_output(arguments, text=True))
        assert described(tmp_path / "listing.txt") == described(library), form


def test_nasms_numbers():
    (block,) = rb.assemble("section .text\nadd r9, 0100\nadd r8, 1_000\nadd rbx, 1010b\nmov ecx, [rsi+010]\n")
    assert block.hex == rb.assemble("add r9, 100; add r8, 1000; add rbx, 10; mov ecx, [rsi+10]")[0].hex
    with pytest.raises(rb.InputError, match="add parentheses"):
        rb.assemble("section .text\nadd rbx, 1+2<<3\n")


@pytest.mark.parametrize("start", ["m.o:     file format elf32-i386\n", "   0:\t40 \tinc    %eax\n"])
def test_a_listing_of_32_bit_code_is_refused(start):
    with pytest.raises(rb.InputError, match="32-bit"):
        rb.assemble(f"00000000 <f>:\n{start}   1:\t0f af c0 \timul   %eax,%eax\n")


def test_no_likely_instruction_is_dropped_in_silence():
    with pytest.warns(rb.InputWarning, match="has no address"):
        rb.assemble(
            "   0:\t0f af c0 \timul %eax,%eax\n  sqrtsd %xmm0,%xmm0\n   3:\t0f af c0 \timul %eax,%eax\n"
        )
    with pytest.warns(rb.InputWarning, match="`; pause` is taken for a comment"):
        rb.assemble("imul rax, rax ; pause\nadd rbx, 1 ; next\n")
