"""What to race, what came of it, and the table. Nothing here needs PyTorch."""

import shlex
import statistics
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Variant:
    """One of tilec's entries in each race."""

    label: str
    defines: dict[str, str] = field(default_factory=dict)
    program: Path | None = None
    library: Path | None = None
    schedule: list[str] = field(default_factory=list)  # such as "stages=3"
    only: str = ""  # it runs in the workloads whose names hold this


@dataclass
class Settings:
    library: Path
    target: str
    variants: list[Variant]
    triton: bool
    small: bool
    rounds: int
    locks: Path  # the folder by which the workers share the device

    def entries(self, workload: str) -> list[Variant]:
        return [variant for variant in self.variants if variant.only in workload]


@dataclass
class Result:
    name: str
    amount: float = 0  # of FLOPs or bytes
    unit: str = ""
    ours: dict[str, float] = field(default_factory=dict)  # microseconds, as are the next two
    peers: dict[str, float] = field(default_factory=dict)
    limits: dict[str, float] = field(default_factory=dict)
    first_seconds: dict[str, float] = field(default_factory=dict)  # from source to first result
    void: bool = True  # the peer that is known to be best did not run
    problems: dict[str, str] = field(default_factory=dict)

    def ratio(self, label: str) -> float | None:
        return min(self.peers.values()) / self.ours[label] if self.peers and label in self.ours else None

    def rate(self, microseconds: float) -> str:
        return f"{self.amount / microseconds / 1e6:.3g}"


def parse_variant(text: str) -> Variant:
    only, _, words = text.rpartition(": ")
    variant = Variant(words, only=only)
    for word in shlex.split(words):
        if word.endswith((".tile", ".tir", ".cubin", ".ptx", ".so")):
            if not Path(word).is_file():
                raise ValueError(f"there is no file '{word}'")
            setattr(variant, "library" if word.endswith(".so") else "program", Path(word))
            continue
        for pair in word.split(","):
            name, _, value = pair.partition("=")
            if not name or not value:
                raise ValueError(f"expected NAME=VALUE, a program or a libtilec.so, not '{pair}'")
            if name.islower():
                variant.schedule.append(pair)
            else:
                variant.defines[name] = value
    return variant


def read_variants(path: Path) -> list[Variant]:
    lines = (line.partition("#")[0].strip() for line in path.read_text("utf-8-sig").splitlines())
    return [parse_variant(line) for line in lines if line]


def rows(result: Result, labels: list[str]) -> list[list[str]]:
    others = sorted((result.peers | result.limits).items(), key=lambda item: item[1])
    beside = ", ".join(f"{name} {time:.1f} us {result.rate(time)}" for name, time in others)
    lines: list[list[str]] = []
    for label in labels:
        time, ratio = result.ours.get(label), result.ratio(label)
        figures = ["FAILED", "", "", ""]
        if time is not None:
            shown = "" if ratio is None else f"({ratio:.3f})" if result.void else f"{ratio:.3f}"
            figures = [f"{time:.1f}", f"{result.rate(time)} {result.unit}", shown, f"{result.first_seconds[label]:.2f}"]
        lines.append([result.name, label, *figures, "" if lines else beside])
    return lines


def table(results: list[Result], variants: list[Variant]) -> str:
    cells = [["workload", "entry", "us", "rate", "ratio", "first s", "peers"]]
    for result in results:
        cells += rows(result, [variant.label for variant in variants if variant.only in result.name])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>>>><", widths, strict=True)).rstrip()
        for row in cells
    ]
    lines += ["", "ratio: the best peer's time over ours; in brackets, and void, if the best known peer did not run"]
    lines += ["first s: seconds from source to first result"]
    for label in [variant.label for variant in variants if not variant.only]:
        ratios = [ratio for result in results if not result.void and (ratio := result.ratio(label))]
        if len(ratios) > 1:
            lines.append(f"{label}: geometric mean {statistics.geometric_mean(ratios):.3f} of {len(ratios)} ratios")
    lines += [f"{result.name}: {who}: {problem}" for result in results for who, problem in result.problems.items()]
    return "\n".join(lines)
