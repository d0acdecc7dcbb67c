"""Makes a case of an operator into tensors, a call of tilec.ops and the same in PyTorch."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tilec
import torch
from tilec._signature import ELEMENT_TYPES

OPS = Path(__file__).resolve().parents[1] / "ops"
Results = dict[str, torch.Tensor]


def list_cases(names: list[str], which: str, on_gpu: bool) -> list[dict[str, Any]]:
    """What `tilec ops list` says of each operator. `which` is "tests" or "workloads"."""
    program = Path(tilec.__file__).with_name("tilec")
    words = ["ops", "list", *(names or tilec.ops.names()), f"--{which}", "--json", *([] if on_gpu else ["-tinterp"])]
    run = subprocess.run([program, *words], stdout=subprocess.PIPE, text=True, check=False)
    if run.returncode:
        sys.exit(run.returncode)
    operators: list[dict[str, Any]] = json.loads(run.stdout)["operators"]
    return operators


def dtype_of(element: str) -> torch.dtype:
    """A type under 8 bits is packed into bytes."""
    bits, name, _ = ELEMENT_TYPES[element]
    return getattr(torch, name) if bits >= 8 else torch.uint8


def has_plain_results(listed: dict[str, Any]) -> Callable[[dict[str, Any]], bool]:
    """Of an operator's cases. PyTorch cannot compute a type under 8 bits."""
    outs = [p.name for p in getattr(tilec.ops, listed["name"]).parameters if p.kind == "out"]
    return lambda case: all(ELEMENT_TYPES[case["types"][name]].bits >= 8 for name in outs)


def random_tensor(element: str, shape: list[int], bounds: list[float] | None) -> torch.Tensor:
    """With the values that the `tilec` program would give."""
    bits, dtype = ELEMENT_TYPES[element].bits, dtype_of(element)
    if bits < 8:
        group = 3 if bits == 6 else 1
        return torch.randint(256, (*shape[:-1], -(-shape[-1] * bits // (8 * group)) * group), dtype=dtype)
    if element == "e8m0" and not bounds:
        return torch.randint(126, 129, shape, dtype=torch.uint8).view(dtype)
    if dtype.is_floating_point:
        return torch.empty(shape, dtype=dtype if bits > 8 else torch.bfloat16).uniform_(*bounds or (-1, 1)).to(dtype)
    low, high = bounds or {"bool": (0, 2), "i8": (-128, 128), "i16": (-128, 128)}.get(element, (0, 256))
    return torch.randint(int(low), max(int(high), int(low) + 1), shape).to(dtype)


class OperatorCall:
    def __init__(self, listed: dict[str, Any], case: dict[str, Any]) -> None:
        self.operator, self.manifest, self.case = getattr(tilec.ops, listed["name"]), listed["manifest"], case
        self.folder = (OPS / listed["path"].removeprefix("<ops>/")).parent
        self.numbers = {name: int(x) if x == int(x) else x for name, x in case["values"].items()}
        self.types = {name: case["types"][name] for name in self.manifest.get("types", {})}
        self.options = {name: case["case"].get(name, usual) for name, usual in self.manifest.get("options", {}).items()}
        self.kinds = {p.name: p.kind for p in self.operator.parameters}
        self.tensors: dict[str, Any] = {
            name: None
            if case["case"].get(name) is False
            else random_tensor(case["types"][name], shape, case["ranges"].get(name))
            for name, shape in case["shapes"].items()
        }
        self.written = [n for n, x in self.tensors.items() if x is not None and self.kinds[n] != "const"]
        self.run_helper("prepare", self.tensors)
        self.run_helper("refine", self.tensors)

    def packed(self, name: str, tensor: torch.Tensor | None) -> object:
        is_packed = tensor is not None and ELEMENT_TYPES[self.case["types"][name]].bits < 8
        return tilec.Packed(tensor, self.case["shapes"][name][-1]) if is_packed else tensor

    def run_helper(self, field: str, tensors: dict[str, Any]) -> None:
        """Runs the manifest's `prepare`, `refine` or `normalize`, if it has one."""
        if field not in self.manifest:
            return
        file, _, name = self.manifest[field].partition(":")
        flags = {flag: bool(self.numbers[flag]) for flag in self.manifest.get("optional", {}).values()}
        kernel = load_with_any_of(self.folder / file, self.types | self.options | flags)[name or self.operator.name]
        arguments = {p.name: self.numbers[p.name] for p in kernel.parameters if p.name in self.numbers}
        for key in [p.name for p in kernel.parameters if p.is_tensor]:
            tensor = tensors[key]
            if tensor is None:
                tensor = random_tensor(self.case["types"][key], self.case["shapes"][key], None)
            arguments[key] = self.packed(key, tensor)
        kernel(**arguments)

    def own_tensors(self) -> dict[str, Any]:
        """Copies of those that are changed in place."""
        return {n: x.clone() if x is not None and self.kinds[n] == "in_place" else x for n, x in self.tensors.items()}

    def ours(self) -> Callable[[], Results]:
        tensors = self.own_tensors()
        tensors |= {n: torch.zeros_like(tensors[n]) for n in self.written if self.kinds[n] == "out"}
        arguments = {name: self.packed(name, tensor) for name, tensor in tensors.items()}
        arguments |= {name: x for name, x in self.numbers.items() if name in self.kinds} | self.types | self.options
        self.operator.prepare(**arguments)  # or it might run the code that was tuned for an earlier case

        def call() -> Results:
            self.operator(**arguments)
            return {name: tensors[name] for name in self.written}

        return call

    def peer(self, wrap: Callable[[Any], Any] = lambda function: function) -> Callable[[], Results]:
        """The manifest's lines as a function of the inputs. It returns the results that they assign or change."""
        tensors = {name: tensor for name, tensor in self.own_tensors().items() if self.kinds[name] != "out"}
        unset = [name for name in self.case["shapes"] if name not in tensors]
        lines = [*(f"{name} = None" for name in unset), *self.manifest["torch"], f"return [{', '.join(self.written)}]"]
        scope = {"torch": torch, "F": torch.nn.functional, **self.numbers, **self.options}
        scope |= {name: dtype_of(element) for name, element in self.types.items()}
        exec("\n    ".join([f"def peer({', '.join(tensors)}):", *lines]), scope)
        function = wrap(scope["peer"])
        return lambda: {n: x for n, x in zip(self.written, function(*tensors.values()), strict=True) if x is not None}

    def disagreement(self, ours: Results, theirs: Results) -> str | None:
        """PyTorch rounds between its steps, so this is far looser than the check against the reference."""
        ours, theirs = ({name: x.clone() for name, x in side.items()} for side in (ours, theirs))
        if len(theirs) == len(ours):
            self.run_helper("normalize", self.tensors | ours)
            self.run_helper("normalize", self.tensors | theirs)
        floats = [dtype_of(element) for element in self.case["types"].values() if dtype_of(element).is_floating_point]
        step = max([2**-13, *(4 * torch.finfo(dtype).eps for dtype in floats if dtype.itemsize > 1)])
        for name, expected in theirs.items():
            if expected.shape != ours[name].shape:
                return f"{name} has shape {list(expected.shape)} in PyTorch"
            allowed = 1 if self.manifest.get("rounds") else 0
            if wrong := count_wrong(ours[name], expected, step, allowed):
                return f"{wrong} of the {expected.numel()} elements of {name} differ"
        return None if theirs else "PyTorch's lines give no result"


def count_wrong(got: torch.Tensor, expected: torch.Tensor, step: float, integer_step: int) -> int:
    if not got.is_floating_point():
        return int(((got.long() - expected.long()).abs() > integer_step).sum())
    step = max(step, torch.finfo(got.dtype).eps if got.dtype != torch.float8_e8m0fnu else 0)
    got, expected = got.float(), expected.float()
    typical = expected.nan_to_num(0, 0, 0).square().mean().sqrt()
    outliers, wild = (
        int((~torch.isclose(got, expected, rtol=limit, atol=limit * float(typical), equal_nan=True)).sum())
        for limit in (step, 8 * step)
    )
    return outliers if wild or outliers > got.numel() // 500 else 0  # PyTorch's own roundings have a tail


def load_with_any_of(path: Path, defines: dict[str, Any]) -> tilec.Module:
    """A helper's file declares only the names that it uses."""
    try:
        return tilec.load(path, defines=defines)
    except tilec.ProgramError as error:
        unknown = re.findall(r"-D (\w+): the program has no", str(error))
        if not unknown:
            raise
    return tilec.load(path, defines={name: value for name, value in defines.items() if name not in unknown})
