#!/usr/bin/env python3
"""Times a Llama decoding step as an engine, as separate launches and in `torch.compile`, after checking each.

The weights are random, in the shapes of Llama-3.2-1B. Each form is replayed as a CUDA graph, in turns, and the
median replay counts. The separate launches are timed with dependent launch off ("serial") and on ("dependent").
`--cpu` runs a tiny model on the host instead, to check this script.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import tilec
import torch
from torch import Tensor
from torch.nn import functional

SOURCE = Path(__file__).resolve().parent.parent / "examples" / "engine" / "llama_step.tile"
FORMS = {"engine": ("step", ""), "serial": ("launches", "serial=1"), "dependent": ("launches", "")}
WARM_ROUNDS, ROUNDS = 100, 15  # an idle card takes a while to raise its clock

Outputs = tuple[Tensor, Tensor]  # the logits, and the chosen tokens


class Shape(NamedTuple):
    layers: int
    width: int
    hidden: int
    heads: int
    groups: int
    head: int
    vocabulary: int


LLAMA_1B = Shape(16, 2048, 8192, 32, 8, 64, 128256)
TINY = Shape(2, 256, 512, 8, 2, 32, 1000)


def draw(device: str, *extents: int, scale: float = 1.0) -> Tensor:
    return torch.empty(extents, dtype=torch.bfloat16, device=device).normal_(0, scale)


def make_weights(shape: Shape, device: str) -> dict[str, Tensor]:
    layers, width, hidden, heads, groups, head, vocabulary = shape
    table = draw(device, vocabulary, width, scale=width**-0.5)
    return {
        "Embedding": table,
        "Head": table,
        "Norms": draw(device, layers, 2, width, scale=0.1) + 1,
        "FinalNorm": draw(device, width, scale=0.1) + 1,
        "Attention": draw(device, layers, heads + 2 * groups, head, width, scale=width**-0.5),
        "Output": draw(device, layers, width, heads * head, scale=(heads * head) ** -0.5),
        "Gate": draw(device, layers, hidden, width, scale=width**-0.5),
        "Up": draw(device, layers, hidden, width, scale=width**-0.5),
        "Down": draw(device, layers, width, hidden, scale=hidden**-0.5),
    }


def make_state(shape: Shape, device: str, context: int, tokens: int) -> dict[str, Tensor]:
    room = context + tokens
    frequencies = 500000.0 ** (-torch.arange(0, shape.head, 2, device=device) / shape.head)
    angles = torch.arange(room, device=device)[:, None] * frequencies
    return {
        "Tokens": torch.randint(shape.vocabulary, (tokens,), device=device),
        "Position": torch.tensor([context], dtype=torch.int32, device=device),
        "Cos": angles.cos(),
        "Sin": angles.sin(),
        "Keys": draw(device, shape.layers, shape.groups, room, shape.head),
        "Values": draw(device, shape.layers, shape.groups, room, shape.head),
        "Logits": torch.empty(tokens, shape.vocabulary, device=device),
        "Chosen": torch.empty(tokens, dtype=torch.int64, device=device),
    }


def in_torch(shape: Shape, given: dict[str, Tensor], context: int, dtype: torch.dtype) -> Callable[[], Outputs]:
    """Gives the step in PyTorch, with caches of its own."""
    caches = [[layer.to(dtype, copy=True) for layer in given[name]] for name in ("Keys", "Values")]
    # As in a real model, each layer has tensors of its own, so that all compile to the same kernels.
    layers = list(zip(*(given[name] for name in ("Attention", "Output", "Gate", "Up", "Down")), *caches, strict=True))
    norms = [pair.unbind() for pair in given["Norms"]]
    positions = torch.arange(len(given["Cos"]), device=given["Cos"].device)
    seen = positions <= positions[context:, None] if len(given["Tokens"]) > 1 else None

    def normalized(x: Tensor, weights: Tensor) -> Tensor:
        return functional.rms_norm(x, (shape.width,), weights.to(dtype), 1e-5)

    def linear(x: Tensor, weights: Tensor) -> Tensor:
        return functional.linear(x, weights.to(dtype))

    def rotated(x: Tensor) -> Tensor:
        cos, sin = given["Cos"][context:], given["Sin"][context:]
        low, high = x.chunk(2, -1)
        return torch.cat((low * cos - high * sin, high * cos + low * sin), -1).to(dtype)

    def step() -> Outputs:
        x = given["Embedding"][given["Tokens"]].to(dtype)
        for (attention, output, gate, up, down, keys, values), norm in zip(layers, norms, strict=True):
            heads = linear(normalized(x, norm[0]), attention.flatten(0, 1))
            q, k, v = heads.unflatten(1, (-1, shape.head)).transpose(0, 1).split((shape.heads, *[shape.groups] * 2))
            keys[:, context:], values[:, context:] = rotated(k), v
            mixed = functional.scaled_dot_product_attention(
                rotated(q)[None], keys[None], values[None], seen, enable_gqa=True
            )
            x = x + linear(mixed[0].transpose(0, 1).flatten(1), output)
            y = normalized(x, norm[1])
            x = x + linear(functional.silu(linear(y, gate)) * linear(y, up), down)
        logits = linear(normalized(x, given["FinalNorm"]), given["Head"])
        return logits, logits.argmax(1)

    return step


def in_tilec(kernel: tilec.Kernel, shape: Shape, given: dict[str, Tensor]) -> Callable[[], Outputs]:
    def step() -> Outputs:
        kernel(**given, H=shape.heads)
        return given["Logits"], given["Chosen"]

    return step


def timer(launch: Callable[[], object], device: str) -> Callable[[], float]:
    """Gives a function that runs `launch` once, and says how many seconds it took."""
    if device == "cpu":

        def on_host() -> float:
            start = time.perf_counter()
            launch()
            return time.perf_counter() - start

        return on_host
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]

    def replay() -> float:
        graph.replay()  # keeps the GPU busy while the timed one is queued
        events[0].record()
        graph.replay()
        events[1].record()
        events[1].synchronize()
        return float(events[0].elapsed_time(events[1])) / 1e3

    return replay


def measure(
    kernels: dict[str, tilec.Kernel],
    shape: Shape,
    weights: dict[str, Tensor],
    context: int,
    tokens: int,
    compiles: bool,
) -> dict[str, Any]:
    device = weights["Head"].device.type
    given = weights | make_state(shape, device, context, tokens)
    expected, _ = in_torch(shape, given, context, torch.float32)()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda kernel: kernel.prepare(**given, H=shape.heads), kernels.values()))
    steps = {name: in_tilec(kernel, shape, given) for name, kernel in kernels.items()}
    if compiles:
        torch.compiler.reset()
        peer = in_torch(shape, given, context, torch.bfloat16)
        steps["torch.compile"] = torch.compile(peer, fullgraph=True, options={"coordinate_descent_tuning": True})
    forms: dict[str, dict[str, Any]] = {}
    for name, step in steps.items():
        given["Logits"].fill_(torch.nan)
        given["Keys"][:, :, context:] = given["Values"][:, :, context:] = torch.nan
        logits, chosen = step()
        tilec.synchronize()
        error = float((logits - expected).norm() / expected.norm())
        forms[name] = {
            "error": error,
            "right": error < 0.05 and logits.gather(1, chosen[:, None]).equal(logits.amax(1, True)),
        }
    timers = [timer(step, device) for step in steps.values()]
    times = [[run() for run in timers] for _ in range(WARM_ROUNDS + ROUNDS)][WARM_ROUNDS:]
    read = sum(tensor.nbytes for name, tensor in given.items() if name not in ("Embedding", "Cos", "Sin"))
    for form, column in zip(forms.values(), zip(*times, strict=True), strict=True):
        seconds = statistics.median(column)
        form |= {"seconds": seconds, "bytes_per_second": read / seconds}
    speed_ups = {name: form["seconds"] / forms["engine"]["seconds"] for name, form in forms.items() if name != "engine"}
    return {"context": context, "tokens": tokens, "bytes": read, "forms": forms, "speed_ups": speed_ups}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="a tiny model, on the host")
    parser.add_argument("--contexts", type=int, nargs="+", default=[128, 4096, 32768])
    parser.add_argument("--tokens", type=int, nargs="+", default=[1], help="in a step, from 1 to 4")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which is slow to start")
    parser.add_argument("--variant", action="append", default=[], help="one more form, such as 'step: lead=64'")
    options = parser.parse_args()
    torch.manual_seed(0)
    shape = TINY if options.cpu else LLAMA_1B
    weights = make_weights(shape, "cpu" if options.cpu else "cuda")
    forms = FORMS | {variant: variant.partition(": ")[::2] for variant in options.variant}
    kernels = {form: tilec.load(SOURCE, setting=setting)[name] for form, (name, setting) in forms.items()}
    all_right = True
    for tokens in options.tokens:
        for context in options.contexts:
            row = measure(kernels, shape, weights, context, tokens, not options.no_compile)
            all_right &= all(form["right"] for form in row["forms"].values())
            print(json.dumps(row), flush=True)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
