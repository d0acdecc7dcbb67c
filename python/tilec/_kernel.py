"""Calling a kernel. Every line on the way from `__call__` to the launch is paid for on each call."""

from __future__ import annotations

import itertools
import sys
import weakref
import zlib
from typing import Any

from . import _arrays, _core, _devices
from ._devices import Place
from ._errors import ArgumentError, UnavailableError, warn
from ._program import Program
from ._signature import ELEMENT_TYPES, Parameter
from ._views import NeedsDispatch, Packed, Unsuitable, View, dense_strides, storage

Values = tuple[Any, ...]
"""Arguments in the order of the parameters. One that is None, or left off the end, is absent."""

live_kernels: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()
"""By their keys, which is how PyTorch's graphs name them."""

_serials = itertools.count()


class Kernel:
    """One kernel of a module. Call it with arrays and numbers, in the source's order or by name."""

    name: str
    parameters: tuple[Parameter, ...]
    """The declared parameters, then the sizes."""

    def __init__(self, program: Program, index: int, stream: int | None = None, unwanted: tuple[int, ...] = ()) -> None:
        """`unwanted` are the optional results of an operator that its calls go without."""
        (self.name, self.parameters), self._signature = list(program.kernels.items())[index]
        self._program = program
        self._index = index
        self._stream = stream
        self._unwanted = unwanted
        self._kinds = tuple(parameter.kind for parameter in self.parameters)
        self._positions = {parameter.name: i for i, parameter in enumerate(self.parameters)}
        self._declared = len(self._kinds) - self._kinds.count("size")
        self._outs = tuple(i for i, kind in enumerate(self._kinds) if kind == "out" and i not in unwanted)
        self._tensors = tuple(i for i, parameter in enumerate(self.parameters) if parameter.is_tensor)
        self._key = f"{self.name}_{self._fingerprint():08x}_{next(_serials)}"
        live_kernels[self._key] = self

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(map(str, self.parameters[: self._declared]))})>"

    def __reduce__(self) -> tuple[type, tuple[Program, int]]:
        return Kernel, (self._program, self._index)

    def __copy__(self) -> Kernel:
        return self

    def __deepcopy__(self, memo: object) -> Kernel:
        return self

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Queues the kernel. Returns its `out` tensor, a tuple of several, or None; those not given are allocated."""
        return self._call(self._arrange(arguments, named) if named or len(arguments) != self._declared else arguments)

    def _call(self, values: Values) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            return self._dispatch(values)
        try:
            call = _core.Call(self._signature, values, self._describe)
        except NeedsDispatch:
            return self._dispatch(values)
        if torch is not None and ((call.requires_grad and torch.is_grad_enabled()) or self._is_traced(torch, values)):
            return self._dispatch(values)
        return self._results(self._launch(call, values))

    def on(self, stream: Any) -> Kernel:
        """The same kernel, always queued in `stream`: a handle, or a stream of PyTorch, CuPy or cuda.core."""
        if hasattr(stream, "__cuda_stream__"):
            stream = stream.__cuda_stream__()[1]
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        if not isinstance(handle, int) or not 0 <= handle < 2**64:
            raise ArgumentError(f"{stream!r} is not a stream")
        return Kernel(self._program, self._index, handle, self._unwanted)

    def prepare(self, /, *arguments: Any, **named: Any) -> None:
        """Compiles what this call would need, and launches nothing. Tensors left out count as dense."""
        self._prepare(self._arrange(arguments, named), general=False)

    def prepare_general(self, /, *arguments: Any, **named: Any) -> None:
        """The same, for the slower code that takes any strides, alignment and overlap."""
        self._prepare(self._arrange(arguments, named), general=True)

    # ---- Arguments and results

    def _arrange(self, arguments: Values, named: dict[str, Any]) -> Values:
        if len(arguments) > self._declared:
            raise ArgumentError(f"{self.name} takes {self._declared} arguments by position, not {len(arguments)}")
        if not named:
            return arguments + (None,) * (self._declared - len(arguments))
        values = list(arguments) + [None] * (len(self._kinds) - len(arguments))
        for name, value in named.items():
            if name not in self._positions:
                raise ArgumentError(f"{self.name} has no parameter '{name}'; it has {', '.join(self._positions)}")
            if self._positions[name] < len(arguments):
                raise ArgumentError(f"'{name}' of {self.name} is given twice")
            values[self._positions[name]] = value
        return tuple(values)

    def _refuse(self, index: int, reason: object) -> ArgumentError:
        return ArgumentError(f"'{self.parameters[index].name}' of {self.name} {reason}")

    def _describe(self, index: int, value: object) -> object:
        parameter = self.parameters[index]
        try:
            if parameter.is_tensor:
                return _arrays.view_of(parameter, value, self._stream)
            return _arrays.number_of(parameter, value)
        except Unsuitable as reason:
            raise self._refuse(index, reason) from reason.__cause__

    def _results(self, values: Values) -> Any:
        outs = self._outs
        if len(outs) == 1:
            return values[outs[0]]
        return tuple([values[i] for i in outs]) if outs else None

    def _allocate(self, call: _core.Call, kernel: _core.KernelHandle, values: Values, place: Place) -> Values:
        """Gives the call its absent `out` tensors, from the library of its first tensor."""
        like = None
        for i in self._tensors:
            if values[i] is not None:
                like = values[i].data if type(values[i]) is Packed else values[i]
                break
        shapes = call.infer(kernel)
        filled = list(values)
        for i in self._outs:
            if values[i] is not None:
                continue
            parameter = self.parameters[i]
            dtype, shape = storage(parameter, shapes[i])
            try:
                filled[i] = array = _arrays.allocate(like, shape, dtype, place)
            except Unsuitable as reason:
                raise self._refuse(i, reason) from None
            is_packed = ELEMENT_TYPES[parameter.type].bits < 8
            call.give(i, Packed(array, shapes[i][-1]) if is_packed else array)
        return tuple(filled)

    # ---- Launching

    def _launch(self, call: _core.Call, values: Values) -> Values:
        """Returns `values` with every `out` tensor."""
        program = self._program
        place = call.place or _devices.default_place(program.recipe.target)
        kernel = (program.placed.get(place) or program.place_on(place))[self._index]
        for i in self._outs:
            if values[i] is None:
                values = self._allocate(call, kernel, values, place)
        stream = _devices.current_stream(place) if self._stream is None else self._stream
        try:
            warnings = call.launch(kernel, stream)
        except UnavailableError as error:
            program.fall_back(place, error)
            warnings = call.launch(program.placed[place][self._index], stream)
        if warnings:
            warn(warnings)
        return values

    def _prepare(self, values: Values, general: bool, absent: tuple[int, ...] = ()) -> None:
        call = _core.Call(self._signature, values, self._describe)
        place = call.place or _devices.default_place(self._program.recipe.target)
        kernel = self._program.place_on(place)[self._index]
        shapes = call.infer(kernel)
        for i in self._tensors:
            if values[i] is None and i not in absent and i not in self._unwanted:
                call.give(i, _unallocated(self.parameters[i], shapes[i], place))
        try:
            warn(call.prepare(kernel, general))
        except UnavailableError as error:
            self._program.fall_back(place, error)

    # ---- For PyTorch's graphs

    def _is_traced(self, torch: Any, values: Values) -> bool:
        """A trace would miss a plain launch, and give unset results. Forward-mode autograd would miss it too."""
        forward_ad = torch.autograd.forward_ad
        if forward_ad._current_level >= 0:
            for i, value in enumerate(values):
                if isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None:
                    raise self._refuse(
                        i, "has a tangent, but a kernel has no derivative; use a torch.autograd.Function"
                    )
        if torch._C._is_tracing():  # which drops even an operator, if that writes to its arguments
            raise ArgumentError(f"torch.jit.trace cannot record {self.name}; use torch.compile or torch.export")
        if not (torch._C._len_torch_function_stack() or torch._C._len_torch_dispatch_stack()):
            return False
        proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
        return proxies is not None and proxies.get_proxy_mode() is not None

    def _dispatch(self, values: Values) -> Any:
        from . import _torch_operators

        return self._results(_torch_operators.dispatch(self, values))

    def _fingerprint(self) -> int:
        """PyTorch keeps compiled graphs on disk, so a key must change whenever the results' shapes would."""
        facts: list[object] = [self.parameters, self._program.recipe.defines, self._unwanted]
        for size in (5040, 1_000_003):
            sizes = tuple(size if p.kind == "size" and not p.has_value else None for p in self.parameters)
            try:
                facts.append(_core.Call(self._signature, sizes, self._describe).infer(self._signature))
            except ArgumentError as error:
                facts.append(str(error))
        return zlib.crc32(ascii(facts).encode())


def _unallocated(parameter: Parameter, shape: tuple[int, ...], place: Place) -> View:
    """What a new array for `parameter` would be like."""
    bits = ELEMENT_TYPES[parameter.type].bits
    padded = (*shape[:-1], storage(parameter, shape)[1][-1] * 8 // bits) if bits < 8 else shape
    return View(0, shape, dense_strides(padded), place, None)
