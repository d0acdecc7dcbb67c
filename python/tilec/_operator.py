"""Calling an operator. libtilec chooses the kernel; this file only works out the types, options and results of a call.

Each combination of those gets a Kernel of its own, whose parameters have just these types.
"""

from __future__ import annotations

import itertools
import json
import os
import re
import sys
import weakref
from typing import Any

from . import _core
from ._errors import ArgumentError
from ._kernel import Kernel, Values
from ._module import spell
from ._program import Program, Recipe
from ._signature import ELEMENT_TYPES, Parameter

Settings = tuple[tuple[str, Any], ...]
"""The types and options that a call names, as the manifest spells them."""

Traits = tuple[Any, ...]
"""For each tensor that matters to the choice: its dtype, True if it has none or is only asked for, or None."""

_numbers = itertools.count()
_operators: weakref.WeakValueDictionary[int, Operator] = weakref.WeakValueDictionary()


def _dtype_name(dtype: object) -> str:
    return str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]


class Operator:
    """Call it like a kernel. Its options, and types that no tensor settles, go by name: `causal=True`."""

    name: str
    parameters: tuple[Parameter, ...]
    """With their default types."""
    manifest: dict[str, Any]

    def __init__(self, source: str, target: str | None = None, stream: Any = None) -> None:
        self._source, self._target, self._stream = source, target, stream
        self._number = next(_numbers)
        _operators[self._number] = self
        program = self._program(())
        self._usual = Kernel(program, 0)
        self.name, self.parameters = self._usual.name, self._usual.parameters
        self.manifest = json.loads(_core.operator_manifest(program.checked))
        self.__doc__ = f"{self.name}({', '.join(self.manifest['signature'])})\n\n{self.manifest['summary']}"
        positions = self._usual._positions
        self._types: dict[str, list[str]] = self.manifest.get("types", {})
        self._flags = {positions[name]: flag for name, flag in self.manifest.get("optional", {}).items()}
        declared = [
            re.findall(r"\w+", re.sub(r"^\s*(const|out)\b", "", text))[0] for text in self.manifest["signature"]
        ]
        self._typedefs = {i: declared[i] for i in self._usual._tensors if declared[i] in self._types}
        self._telling = tuple(sorted({*self._typedefs, *self._flags}))
        self._optional_outs = tuple(i for i in self._usual._outs if i in self._flags)
        names = [*self._types, *self.manifest.get("options", {})]
        self._settings = {word: name for name in names for word in (name.lower(), name) if word not in positions}
        self._attributes: dict[tuple[Settings, Traits], str] = {}
        self._backward = self._sibling(self.manifest["backward"]) if "backward" in self.manifest else None

    def __repr__(self) -> str:
        return f"<operator {self.name}({', '.join(self.manifest['signature'])})>"

    def __reduce__(self) -> tuple[type, tuple[str, str | None]]:
        return Operator, (self._source, self._target)

    def __deepcopy__(self, memo: object) -> Operator:
        return self

    def on(self, stream: Any) -> Operator:
        """The same operator, always queued in `stream`, as with `Kernel.on`."""
        self._usual.on(stream)
        return Operator(self._source, self._target, stream)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Returns the results as a kernel does. An optional one is made only if it is given, or passed as True."""
        settings, values = self._arrange(arguments, named)
        torch = sys.modules.get("torch")
        if self._backward is not None and torch is not None and torch.is_grad_enabled():
            for value in values:
                if getattr(value, "requires_grad", False):
                    from . import _torch_gradients

                    return _torch_gradients.call(self, settings, values)
        kernel, values = self._bind(settings, values)
        return kernel._call(values)

    def prepare(self, /, *arguments: Any, **named: Any) -> None:
        """Compiles what this call would need, as it was tuned for the nearest sizes, and launches nothing."""
        kernel, values = self._bind(*self._arrange(arguments, named))
        kernel._prepare(values, general=False, absent=tuple(i for i in self._flags if i not in self._optional_outs))

    def _arrange(self, arguments: Values, named: dict[str, Any]) -> tuple[Settings, Values]:
        settings: Settings = ()
        if named:
            settings = tuple([(self._settings[word], named[word]) for word in named if word in self._settings])
            named = {word: value for word, value in named.items() if word not in self._settings}
        return settings, self._usual._arrange(arguments, named)

    def _bind(self, settings: Settings, values: Values) -> tuple[Kernel, Values]:
        traits = tuple([None if values[i] is None else getattr(values[i], "dtype", True) for i in self._telling])
        for i in self._optional_outs:
            if values[i] is True or values[i] is False:
                traits = tuple([(values[i] or None) if j == i else traits[n] for n, j in enumerate(self._telling)])
                values = (*values[:i], None, *values[i + 1 :])
        return getattr(self, _kernel_attribute(self._number, settings, traits)), values

    # ---- Making kernels

    def _sibling(self, name: str) -> Operator:
        """A manifest's own folder comes before the built-in operators."""
        path = os.path.join(os.path.dirname(self._source), f"{name}.json")
        is_beside = self._source.endswith(".json") and os.path.exists(path)
        return Operator(path if is_beside else name, self._target, self._stream)

    def _program(self, defines: tuple[tuple[str, str], ...]) -> Program:
        return Program(Recipe(b"", self._source, is_operator=True, target=self._target, defines=defines))

    def _element(self, typedef: str, dtype: object, chosen: dict[str, str]) -> str | None:
        """The first choice that is stored as `dtype`. A packed one is stored as bytes."""
        name = _dtype_name(dtype)
        choices = [chosen.get(choice, choice) for choice in self._types[typedef]]
        fitting = [choice for choice in choices if name in (choice, ELEMENT_TYPES[choice].dtype)]
        for choice in choices:
            bits, stored, _ = ELEMENT_TYPES[choice]
            if bits < 8 and name in ("uint8", "int8", f"{stored}_x2"):
                fitting.append(choice)
        return fitting[0] if fitting else None

    def _choose_type(self, typedef: str, asked: object, dtypes: dict[int, object], chosen: dict[str, str]) -> str:
        leaders = [i for i, name in self._typedefs.items() if name == typedef]
        leaders = [i for i in leaders if dtypes[i] is not None and dtypes[i] is not True]
        choices = [chosen.get(choice, choice) for choice in self._types[typedef]]
        if asked is None and not leaders:
            return choices[0]
        dtype = dtypes[leaders[0]] if asked is None else asked
        element = self._element(typedef, dtype, chosen)
        if element is None:
            subject = f"'{self.parameters[leaders[0]].name}' of {self.name} has type" if asked is None else None
            subject = subject or f"{typedef} of {self.name} cannot be"
            raise ArgumentError(f"{subject} {_dtype_name(dtype)}; it may be {', '.join(dict.fromkeys(choices))}")
        return element

    def _make_kernel(self, settings: Settings, traits: Traits) -> Kernel:
        asked, dtypes = dict(settings), dict(zip(self._telling, traits, strict=True))
        defines: dict[str, str] = {}
        for typedef in self._types:
            defines[typedef] = self._choose_type(typedef, asked.pop(typedef, None), dtypes, defines)
        defines |= {name: spell(name, value) for name, value in asked.items() if value is not None}
        raised = {flag for i, flag in self._flags.items() if dtypes[i] is not None}
        unwanted = tuple(i for i in self._optional_outs if self._flags[i] not in raised)
        kernel = Kernel(self._program(tuple(defines.items())), 0, unwanted=unwanted)
        return kernel if self._stream is None else kernel.on(self._stream)


def _kernel_attribute(number: int, settings: Settings, traits: Traits) -> str:
    """Makes the kernel if need be. torch.compile runs this while it traces, and can pass or keep no object."""
    operator = _operators[number]
    try:
        return operator._attributes[settings, traits]
    except (KeyError, TypeError):  # the latter if a value cannot be hashed, which making the kernel explains
        pass
    kernel = operator._make_kernel(settings, traits)
    setattr(operator, f"_{kernel._key}", kernel)
    return operator._attributes.setdefault((settings, traits), f"_{kernel._key}")


# What torch.compiler.assume_constant_result does, with no need of PyTorch.
vars(_kernel_attribute)["_dynamo_marked_constant"] = True
