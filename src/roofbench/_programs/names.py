"""What to call the parts of a program: their functions, source lines and callers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from roofbench._code.linked.binutils import demangled, source_lines
from roofbench._programs.catalog import Catalog, CodeFile, Function, tolerating_damage
from roofbench._programs.parts import Part
from roofbench._programs.recording import Stack
from roofbench._programs.spaces import Space

Lines = dict[tuple[CodeFile, int], str]


def function_names(functions: Iterable[Function]) -> dict[Function, str]:
    """One without a symbol is named by its file and address."""
    symbols = {}
    for function in functions:
        module = function.file.module
        symbols[function] = f"{module.path.name}+{function.extent.start:#x}"
        with tolerating_damage():
            symbols[function] = module.symbol_of(function.extent) or symbols[function]
    plain = demangled(list(symbols.values()))
    return {function: plain.get(symbol, symbol) for function, symbol in symbols.items()}


def telling_address(part: Part) -> int:
    """A compiler gives a loop's own line to the branch that closes it."""
    closing = part.function.graph.closings[part.loop.blocks[-1]] if part.loop else None
    return closing.address if closing else part.address


def find_lines(places: Iterable[tuple[CodeFile, int]]) -> Lines:
    by_file: defaultdict[CodeFile, set[int]] = defaultdict(set)
    for file, address in places:
        by_file[file].add(address)
    lines: Lines = {}
    for file, addresses in by_file.items():
        with tolerating_damage():
            if path := file.module.file_with_lines:
                lines |= {(file, at): line for at, line in source_lines(path, sorted(addresses)).items()}
    return lines


def find_callers(parts: Sequence[Part], stacks: Iterable[Stack], catalog: Catalog) -> list[Function | None]:
    """A part that has no stack of its own gets its function's caller."""
    wanted, space = {part.function for part in parts}, Space(catalog, None)
    callers: defaultdict[Function, list[tuple[int, Function]]] = defaultdict(list)
    for stack in stacks:
        if stack.place.function in wanted and (address := stack.return_address()):
            space.mappings = stack.mappings
            if not isinstance(place := space.locate(address - 1), str):
                callers[stack.place.function].append((stack.place.address, place.function))

    def commonest(part: Part) -> Function | None:
        found = callers[part.function]
        votes = Counter(caller for at, caller in found if at in part.spots) or Counter(
            caller for _, caller in found
        )
        return max(votes, key=votes.__getitem__, default=None)

    return list(map(commonest, parts))
