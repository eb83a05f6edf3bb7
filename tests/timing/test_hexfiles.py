import pytest

import roofbench as rb
from roofbench._base.inputs import InputFile
from roofbench._base.status import NotTimeableError
from roofbench._code.hexcode import to_code
from roofbench._code.hexfiles import hex_cells

BLOCKS = [b"\x48\x0f\xaf\xc0", b"\x31\xe4", b"\x90"]


def read(tmp_path, content):
    path = tmp_path / "blocks"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(hex_cells(InputFile(path)))


@pytest.mark.parametrize(
    "content",
    [
        "480fafc0\n31e4\n90",
        "\ufeff480FAFC0\r\n\r\n31E4\r\n  90  \r\n",
        "480fafc0\r31e4\r90\r",
        b"# caf\xe9\n48 0f af c0  # imul\n31 e4\n90\n",
        "0x48, 0x0f, 0xaf, 0xc0,\n\\x31\\xe4\n0x90\n",
        "480fafc0,0.0001\n31e4,25\n90,25\n",
        "480fafc0;0,5\n31e4;25\n;\n90;1,5\n",
        '"480fafc0","300"\n"31e4","25"\n"90","25"\n',
        'name,Hex\n"imul rax, rax",480fafc0\nzero,31e4\n,\nnop,90\n',
        "My blocks\n\nid\t hex \tcycles\n10\t480fafc0\t3\n11\t31e4\t1\n12\t90\t1\n",
        'name,hex\n"two\nlines, 50",480fafc0\nzero,31e4\nnop,90\n',
        "```csv\nname,hex\nimul,480fafc0\nzero,31e4\nnop,90\n```\n",
        "sep=;\r\n480fafc0;3\r\n31e4;25\r\n90;25,50\r\n",
        "block,code\n10,480fafc0\n11,31e4\n12,90\n",
        "hex\n480fafc0\n0x31,0xe4\n90\n",
    ],
)
def test_files_as_people_save_them_give_the_same_blocks(tmp_path, content):
    pytest.importorskip("iced_x86")
    assert [to_code(text) for text in read(tmp_path, content)] == BLOCKS


@pytest.mark.parametrize(
    ("line", "detail"),
    [
        (",0.0001", "empty"),
        ("3.10E+05", "a spreadsheet has made a number of it"),
        ("48,0f,af,c0", "contains ','"),
        ("480", "only one digit"),
        ("90" * 300_000, "longer than 32768 bytes"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_line_keeps_its_row(tmp_path, line, detail):
    first, bad, last = read(tmp_path, f"90\n{line}\n31e4\n")
    assert (first, last) == ("90", "31e4")
    with pytest.raises(NotTimeableError, match=detail):
        to_code(bad)


@pytest.mark.parametrize("header", ["", ",0,1\n", "block,bytes,cycles\n"])
@pytest.mark.parametrize("first", [0, 1])
def test_row_numbers_are_not_taken_for_blocks(tmp_path, header, first):
    with pytest.raises(rb.InputError, match="row numbers"):
        read(tmp_path, header + "".join(f"{number},480fafc0,300\n" for number in range(first, 60)))


def test_an_unmatched_quote_does_not_swallow_rows(tmp_path):
    with pytest.raises(rb.InputError, match="unmatched quote"):
        read(tmp_path, 'hex,name\n90,"nop\n31e4,zero\n')


def test_a_file_that_is_not_text_is_refused(tmp_path):
    with pytest.raises(rb.InputError, match="UTF-16"):
        read(tmp_path, "90\n".encode("utf-16"))


@pytest.mark.parametrize(
    ("name", "count"),
    [("applications-5000.hex", 5000), ("skylake-10000.csv", 10000), ("known-answers.csv", 35)],
)
def test_public_lists(corpus, name, count):
    assert len([to_code(text) for text in hex_cells(InputFile(corpus / "blocks" / name))]) == count
