"""Races each operator's workloads against the best of PyTorch eager, torch.compile and operator_rivals.py.

Run it with the tilec package on PYTHONPATH. A ratio is the peer's time over tilec's, and counts as 1.5 at most.
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch
from operator_calls import OperatorCall, dtype_of, has_plain_results, list_cases
from operator_rivals import rivals
from racing import WARM_UPS, gpu_times, host_times
from sharing import Sharing

MOST_RATIO = 1.5
# Their lines loop over chunks, sequences or experts, which torch.compile would unroll for minutes.
NOT_COMPILED = {
    *("gated_delta_net", "linear_attention", "mamba2_scan", "attention_packed", "attention_packed_backward"),
    *("moe", "moe_experts", "moe_gate_up"),
}
WRONG = "WRONG"  # starts the note of a case that disagrees with PyTorch, which gets no ratio
PATIENCE = 120  # seconds to prepare a case, or to time it
Timer = Callable[[Callable[[], Any]], list[float]]
Row = dict[str, Any]
Task = tuple[dict[str, Any], dict[str, Any]]  # what `tilec ops list` says of an operator, and one of its cases


def admit(call: OperatorCall, options: argparse.Namespace, notes: list[str]) -> dict[str, Callable[[], Any]]:
    entries: dict[str, Callable[[], Any]] = {"tilec": call.ours(), "eager": call.peer()}
    if problem := call.disagreement(entries["tilec"](), entries["eager"]()):
        notes.append(f"{WRONG}: {problem}")
    if not options.tests:
        entries |= rivals(call, notes)
    if not options.no_compile and call.operator.name not in NOT_COMPILED:
        torch.compiler.reset()
        compiled = call.peer(partial(torch.compile, dynamic=False))
        try:
            compiled()
            entries["compiled"] = compiled
        except Exception as error:
            notes.append(f"torch.compile failed: {type(error).__name__}")
    return entries


def kernel_times(entry: Callable[[], Any]) -> list[tuple[str, float]]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        entry()
        torch.cuda.synchronize()
    return [(event.name[:100], event.device_time) for event in profile.events() if event.device_time]


def race(task: Task, times: Timer, sharing: Sharing, options: argparse.Namespace) -> Row:
    """Microseconds by entry, and what went wrong."""
    row: Row = {"notes": []}
    with sharing.preparing():
        signal.alarm(PATIENCE)
        torch.manual_seed(0)
        entries = admit(OperatorCall(*task), options, row["notes"])
        if options.kernels:
            row["kernels"] = {label: kernel_times(entry) for label, entry in entries.items()}
        for entry in list(entries.values()) * WARM_UPS:
            entry()
        if not options.cpu:
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
    samples: dict[str, list[float]] = {label: [] for label in entries}
    signal.alarm(0)
    with sharing.timing():
        signal.alarm(PATIENCE)
        for _ in range(options.rounds):
            for label, entry in entries.items():
                samples[label] += times(entry)
    signal.alarm(0)
    return row | {"times": {label: statistics.median(found) for label, found in samples.items()}}


def serve(pipe: Connection, sharing: Sharing, options: argparse.Namespace) -> None:
    """Ends at its first error, which may have cost it the device."""
    torch.set_default_device("cpu" if options.cpu else "cuda")
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.benchmark = True
    torch.set_num_threads(max(1, torch.get_num_threads() // options.jobs))
    times: Timer = host_times if options.cpu else partial(gpu_times, flush=torch.zeros(64 << 20, dtype=torch.int32))
    try:
        while task := pipe.recv():
            pipe.send(race(task, times, sharing, options))
            torch.cuda.empty_cache()
    except Exception as error:
        pipe.send({"notes": [f"{type(error).__name__}: {str(error).strip()[:200]}"], "lost": True})
    os._exit(0)


def race_all(tasks: list[Task], sharing: Sharing, options: argparse.Namespace) -> Iterator[Row]:
    """In the order that they end. A process that fails or hangs is replaced.

    Cases that need much memory are neighbours, so they are shuffled. One that still finds none is tried again alone.
    """
    context = multiprocessing.get_context("spawn")
    waiting, idle, crowded = random.Random(0).sample(tasks, len(tasks)), list[Any](), list[Task]()
    busy: dict[Any, Task] = {}
    while waiting or busy:
        while waiting and len(busy) < options.jobs:
            if not idle:
                ours, theirs = context.Pipe()
                context.Process(target=serve, args=(theirs, sharing, options)).start()
                theirs.close()
                idle.append(ours)
            busy[idle[-1]] = waiting[-1]
            idle.pop().send(waiting.pop())
        ready = wait(list(busy))
        for pipe in [pipe for pipe in busy if pipe in ready]:
            try:
                answer = pipe.recv()
            except (EOFError, ConnectionError):
                answer = {"notes": ["its process hung or died"], "lost": True}
            if not answer.pop("lost", False):
                idle.append(pipe)
            if options.jobs > 1 and any("out of memory" in note for note in answer["notes"]):
                crowded.append(busy.pop(pipe))
            else:
                yield finished_row(busy.pop(pipe), answer, options)
    for pipe in idle:
        pipe.send(None)
    if crowded:
        yield from race_all(crowded, sharing, argparse.Namespace(**vars(options) | {"jobs": 1}))


def finished_row(task: Task, answer: Row, options: argparse.Namespace) -> Row:
    listed, case = task
    row = {"operator": listed["name"], "case": case["case"], "bytes": case["bytes"], "flops": case["operations"]}
    row |= {"times": {}} | answer
    if row["times"] and not any(note.startswith(WRONG) for note in row["notes"]):
        ours = row["times"]["tilec"]
        row["ratio"] = min(time for label, time in row["times"].items() if label != "tilec") / ours
        least = row["bytes"] / options.bandwidth
        if products := listed["manifest"].get("products"):
            width = dtype_of(case["types"].get(products, products)).itemsize
            least = max(least, row["flops"] * width / 2 / options.peak)
        row["roofline_share"] = least / 1e6 / ours
    return row


def describe(row: Row) -> str:
    name = row["case"].get("name") or " ".join(f"{key}={value}" for key, value in row["case"].items())
    cells = [f"{row['operator']:26} {name:42.42}"]
    if "ratio" in row:
        ours = row["times"]["tilec"]
        cells += [
            f"{row['ratio']:6.2f} {row['roofline_share']:4.0%}",
            f"{row['bytes'] / ours / 1e6:5.2f} TB/s {row['flops'] / ours / 1e6:4.0f} TFLOP/s",
        ]
    cells += [f"{label} {time:.1f} us" for label, time in row["times"].items()]
    return "  ".join(cells + row["notes"])


def summary(rows: list[Row]) -> str:
    ratios = [min(row["ratio"], MOST_RATIO) for row in rows if "ratio" in row]
    if not ratios:
        return "nothing was timed"
    mean = statistics.geometric_mean(ratios)
    return f"{len(ratios)} of {len(rows)} timed: geometric mean {mean:.3f}, lowest {min(ratios):.3f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="by default all")
    parser.add_argument("--cpu", action="store_true", help="run on the host")
    parser.add_argument("--tests", action="store_true", help="take the small cases, to check the harness and the peers")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("-j", "--jobs", type=int, default=1, help="how many cases are prepared at once")
    parser.add_argument("--kernels", action="store_true", help="add each launch's name and time to the file of figures")
    parser.add_argument("--bandwidth", type=float, default=3.35, help="the roofline's TB/s; by default an H100's")
    parser.add_argument("--peak", type=float, default=989, help="its TFLOP/s of 16-bit products")
    parser.add_argument("--json", type=Path, help="a file for the figures, rewritten after each case")
    options = parser.parse_args()
    if not options.cpu and not torch.cuda.is_available():
        parser.error("PyTorch has no GPU; --cpu runs on the host")
    print(f"{'the host' if options.cpu else torch.cuda.get_device_name()}, torch {torch.__version__}")
    tasks: list[Task] = []
    for listed in list_cases(options.operators, "tests" if options.tests else "workloads", not options.cpu):
        if "torch" not in listed["manifest"]:
            print(f"{listed['name']:26} has no equivalent in PyTorch")
            continue
        tasks += [(listed, case) for case in filter(has_plain_results(listed), listed["cases"])]
    rows = []
    with tempfile.TemporaryDirectory() as locks:
        for row in race_all(tasks, Sharing(Path(locks)), options):
            rows.append(row)
            print(describe(row), flush=True)
            if options.json:
                options.json.write_text(json.dumps({"format": 1, "rows": rows}, indent=1))
    print(summary(rows))
    return 0 if rows and all("ratio" in row for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
