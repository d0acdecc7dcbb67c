#!/usr/bin/env python3
"""Races tilec against its peers, and prints one table. Needs PyTorch.

Each result is compared with an f32 reference first. Then the entries run in turn, round after round,
with L2 flushed before every launch. The work is done in a second process, which is replaced if an
entry crashes or hangs it. With --jobs, several prepare workloads at once, and time them one at a time.

    bench/run.py 'gemm 4096' bias_relu --no-triton
    bench/run.py 'gemm 2048' --variant 'BM=128 BN=128' --variant 'my_gemm.tile BK=128'
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue

from results import Result, Settings, Variant, parse_variant, read_variants, table

ROOT = Path(__file__).resolve().parents[1]
PEER_PATIENCE = 120  # seconds: a first import of PyTorch or a first torch.compile can be slow
JSON_FORMAT = 1


class WorkerLost(Exception):
    def __init__(self, reason: str, entry: str) -> None:
        super().__init__(reason)
        self.entry = entry  # empty if none was running


def serve(pipe: Connection, settings: Settings) -> None:
    try:
        from racing import Racer
        from workloads import catalogue

        racer = Racer(settings, lambda entry: pipe.send(("entry", entry)))
        workloads = catalogue(settings.small)
        pipe.send(("done", (racer.describe(), list(workloads))))
        while True:
            name, left_out = pipe.recv()
            pipe.send(("done", racer.race(name, workloads[name], left_out)))
    except Exception as error:
        pipe.send(("lost", f"{type(error).__name__}: {str(error).strip()[:600]}"))
        os._exit(1)  # tearing down a lost context can hang


class Worker:
    def __init__(self, settings: Settings) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, settings))
        self.process.start()
        theirs.close()
        greeting = self.answer({})
        assert isinstance(greeting, tuple)
        self.description, self.names = greeting

    def answer(self, patience: dict[str, float]) -> object:
        entry = ""
        while True:
            seconds = patience.get(entry, PEER_PATIENCE)
            try:
                kind, content = self.pipe.recv() if self.pipe.poll(seconds) else ("lost", f"hung for {seconds:g} s")
            except (EOFError, ConnectionError):
                self.process.join(5)
                kind, content = "lost", f"its process died with status {self.process.exitcode}"
            if kind == "done":
                return content
            if kind == "lost":
                self.stop()
                raise WorkerLost(content, entry)
            entry = content

    def stop(self) -> None:
        self.process.kill()
        self.process.join(10)


class Supervisor:
    def __init__(self, settings: Settings, patience: float) -> None:
        self.settings = settings
        self.patience = {variant.label: patience for variant in settings.variants}
        self.worker = Worker(settings)

    def race(self, name: str) -> Result:
        """An entry that loses the worker is left out, and the others race again in a new one."""
        left_out: dict[str, str] = {}
        while any(variant.label not in left_out for variant in self.settings.entries(name)):
            try:
                if not self.worker.process.is_alive():
                    self.worker = Worker(self.settings)
                self.worker.pipe.send((name, left_out))
                result = self.worker.answer(self.patience)
                assert isinstance(result, Result)
                return result
            except WorkerLost as lost:
                left_out[lost.entry or "set-up"] = str(lost)
                if not lost.entry:
                    break
        return Result(name, problems=left_out)


def variant_option(text: str) -> Variant:
    try:
        return parse_variant(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def variants_option(path: str) -> list[Variant]:
    try:
        return read_variants(Path(path))
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="run the workloads whose names hold one of these")
    parser.add_argument("--library", type=Path, default=ROOT / "build" / "libtilec.so")
    parser.add_argument("-t", "--target", default="cuda")
    parser.add_argument(
        "--variant",
        type=variant_option,
        action="append",
        default=[],
        help="one more entry: any of NAME=VALUE, a schedule's choice such as stages=3, another program with the "
        "same parameters, another libtilec.so; after 'NAME_PART: ', for those workloads alone",
    )
    parser.add_argument("--variants", type=variants_option, default=[], help="a file with a variant on each line")
    parser.add_argument("--only-variants", action="store_true", help="leave out the example as it stands")
    parser.add_argument(
        "--no-triton", action="store_true", help="leave out Triton and torch.compile, which start slowly"
    )
    parser.add_argument("--small", action="store_true", help="one small shape of each kind, to try the set-up")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("-j", "--jobs", type=int, default=1, help="how many workloads are prepared at once")
    parser.add_argument("--patience", type=float, default=20, help="seconds until an entry of ours counts as hung")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    args = parser.parse_intermixed_args()
    args.variant += args.variants
    if not args.library.is_file():
        parser.error(f"there is no {args.library}: build it, or give --library")
    if min(args.rounds, args.jobs) < 1 or (args.only_variants and not args.variant):
        parser.error("that leaves nothing to time")
    return args


def race_all(supervisors: list[Supervisor], names: list[str]) -> list[Result]:
    """Each result goes to standard error at once, so that a run that is cut off loses nothing."""
    idle: SimpleQueue[Supervisor] = SimpleQueue()
    for supervisor in supervisors:
        idle.put(supervisor)
    results: dict[str, Result] = {}

    def race(name: str) -> None:
        supervisor = idle.get()
        results[name] = result = supervisor.race(name)
        idle.put(supervisor)
        labels = [variant.label for variant in supervisor.settings.entries(name)]
        times = [f"{label} {time:.1f} us" for label, time in (result.ours | result.peers).items()]
        failures = [
            f"{label} FAILED {result.problems.get(label, '')[:200]}" for label in labels if label not in result.ours
        ]
        print(f"{name}: {', '.join(times + failures)}", file=sys.stderr, flush=True)

    with ThreadPoolExecutor(len(supervisors)) as pool:
        try:
            list(pool.map(race, names))
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            pool.shutdown(cancel_futures=True)
    return [results[name] for name in names if name in results]


def run(args: argparse.Namespace, locks: Path) -> int:
    variants = args.variant if args.only_variants else [Variant("tilec"), *args.variant]
    settings = Settings(args.library, args.target, variants, not args.no_triton, args.small, args.rounds, locks)
    with ThreadPoolExecutor(args.jobs) as pool:
        starts = [pool.submit(Supervisor, settings, args.patience) for _ in range(args.jobs)]
    supervisors = [start.result() for start in starts if not start.exception()]
    if not supervisors:
        sys.exit(f"cannot start on {args.target}: {starts[0].exception()}")
    try:
        known, description = supervisors[0].worker.names, supervisors[0].worker.description
        if unknown := [part for part in args.names if not any(part in name for name in known)]:
            sys.exit("\n  ".join([f"no workload's name holds '{unknown[0]}'. They are:", *known]))
        names = [name for name in known if not args.names or any(part in name for part in args.names)]
        names = [name for name in names if settings.entries(name)]
        results = race_all(supervisors, names)
    finally:
        for supervisor in supervisors:
            supervisor.worker.stop()
    print(f"\n{description}\n{table(results, variants)}")
    if args.json:
        report = {"format": JSON_FORMAT, "machine": description, "results": [asdict(result) for result in results]}
        args.json.write_text(json.dumps(report, indent=1) + "\n")
    return int(
        len(results) < len(names) or any(len(result.ours) < len(settings.entries(result.name)) for result in results)
    )


def main() -> int:
    args = parse_arguments()
    with tempfile.TemporaryDirectory() as locks:
        return run(args, Path(locks))


if __name__ == "__main__":
    sys.exit(main())
