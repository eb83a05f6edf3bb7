"""Identifies Arm cores from their main ID register, MIDR_EL1, since Linux gives them no name."""

import math
from typing import NamedTuple

_ARM, _APPLE, _MICROSOFT, _AMPERE = 0x41, 0x61, 0x6D, 0xC0
_MAKERS = {
    _ARM: "Arm",
    0x43: "Cavium",
    0x46: "Fujitsu",
    0x48: "HiSilicon",
    0x4E: "NVIDIA",
    0x51: "Qualcomm",
    _APPLE: "Apple",
    _MICROSOFT: "Microsoft",
    _AMPERE: "Ampere",
}
_CORES = {
    _ARM: {
        0xD03: "Cortex-A53",
        0xD05: "Cortex-A55",
        0xD07: "Cortex-A57",
        0xD08: "Cortex-A72",
        0xD09: "Cortex-A73",
        0xD0A: "Cortex-A75",
        0xD0B: "Cortex-A76",
        0xD0C: "Neoverse N1",
        0xD0D: "Cortex-A77",
        0xD0E: "Cortex-A76AE",
        0xD40: "Neoverse V1",
        0xD41: "Cortex-A78",
        0xD42: "Cortex-A78AE",
        0xD44: "Cortex-X1",
        0xD46: "Cortex-A510",
        0xD47: "Cortex-A710",
        0xD48: "Cortex-X2",
        0xD49: "Neoverse N2",
        0xD4A: "Neoverse E1",
        0xD4B: "Cortex-A78C",
        0xD4C: "Cortex-X1C",
        0xD4D: "Cortex-A715",
        0xD4E: "Cortex-X3",
        0xD4F: "Neoverse V2",
        0xD80: "Cortex-A520",
        0xD81: "Cortex-A720",
        0xD82: "Cortex-X4",
        0xD83: "Neoverse V3AE",
        0xD84: "Neoverse V3",
        0xD85: "Cortex-X925",
        0xD87: "Cortex-A725",
        0xD88: "Cortex-A520AE",
        0xD89: "Cortex-A720AE",
        0xD8A: "C1-Nano",
        0xD8B: "C1-Pro",
        0xD8C: "C1-Ultra",
        0xD8E: "Neoverse N3",
        0xD8F: "Cortex-A320",
        0xD90: "C1-Premium",
    },
    0x43: {0x0AF: "ThunderX2"},
    0x46: {0x001: "A64FX"},
    0x48: {0xD01: "Kunpeng 920"},
    0x4E: {0x004: "Carmel"},
    0x51: {0x001: "Oryon"},
    _APPLE: {
        0x022: "M1 Icestorm",
        0x023: "M1 Firestorm",
        0x024: "M1 Pro Icestorm",
        0x025: "M1 Pro Firestorm",
        0x028: "M1 Max Icestorm",
        0x029: "M1 Max Firestorm",
        0x032: "M2 Blizzard",
        0x033: "M2 Avalanche",
        0x034: "M2 Pro Blizzard",
        0x035: "M2 Pro Avalanche",
        0x038: "M2 Max Blizzard",
        0x039: "M2 Max Avalanche",
    },
    _MICROSOFT: {0xD49: "Cobalt 100"},
    _AMPERE: {0xAC3: "AmpereOne", 0xAC4: "AmpereOne A"},
}
# These server cores have only one size of L1. The figures are KiB of L1 data cache and of the smallest L2.
_CACHES = {
    (_ARM, 0xD0C): (64, 256),
    (_ARM, 0xD40): (64, 512),
    (_ARM, 0xD4F): (64, 1024),
    (_AMPERE, 0xAC3): (64, 2048),
}
_USUAL_LEAST_L1 = 32
# The 128-bit fused multiply-adds that a core can start in a cycle.
_FMA_PIPES = {
    1: ("Cortex-A57", "Cortex-A72"),
    2: (
        *("Cortex-A76", "Cortex-A76AE", "Cortex-A78", "Cortex-A78AE", "Cortex-A78C", "Icestorm", "Blizzard"),
        *("Neoverse N1", "Neoverse N2", "Neoverse N3", "Cobalt 100", "AmpereOne", "AmpereOne A"),
    ),
    4: (
        *("Cortex-X1", "Cortex-X1C", "Firestorm", "Avalanche"),
        *("Neoverse V1", "Neoverse V2", "Neoverse V3", "Neoverse V3AE"),
    ),
}
_USUAL_FMA_PIPES, _PIPE_FP64_FLOPS = (1, 2, 4, 6), 4


class Design(NamedTuple):
    maker: int
    part: int

    @classmethod
    def from_midr(cls, midr: int) -> "Design":
        return cls(midr >> 24 & 0xFF, midr >> 4 & 0xFFF)

    @property
    def name(self) -> str:
        maker = _MAKERS.get(self.maker, f"AArch64 implementer {self.maker:#04x}")
        return f"{maker} {_CORES.get(self.maker, {}).get(self.part, f'part {self.part:#05x}')}"

    @property
    def is_apple(self) -> bool:
        return self.maker == _APPLE

    def fma_limit(self, measured: float) -> int:
        """Returns the peak FP64 FLOPs a cycle. An unlisted core gets the usual peak nearest `measured`."""
        name = _CORES.get(self.maker, {}).get(self.part, "")
        listed = [pipes for pipes, names in _FMA_PIPES.items() if name.endswith(names)]
        limits = [pipes * _PIPE_FP64_FLOPS for pipes in listed or _USUAL_FMA_PIPES]
        return min(limits, key=lambda limit: abs(math.log(measured / limit)))

    @property
    def least_cache_bytes(self) -> dict[int, int]:
        """The sizes to assume, by level, if the system hides them. Half of each fits the real cache."""
        sizes = _CACHES.get(self, (_USUAL_LEAST_L1,))
        return {level: kibibytes << 10 for level, kibibytes in enumerate(sizes, 1)}
