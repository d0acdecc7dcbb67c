"""Checks and times the entries of one workload on equal terms."""

import statistics
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import torch
from libtilec import Device
from results import Result, Settings, Variant
from sharing import Sharing
from workload import Call, Peer, Workload

LAUNCHES = 8  # of each entry in each round
WARM_UPS = 3


def mismatch(got: torch.Tensor, expected: torch.Tensor, tolerance: float, least_typical: float) -> str | None:
    typical = expected.square().mean(-1, keepdim=True).sqrt().clamp(min=least_typical)
    wrong = ~((got.float() - expected).abs() <= tolerance * (expected.abs() + typical))
    if not wrong.any():
        return None
    first = int(wrong.flatten().to(torch.uint8).argmax())
    at = [int(index) for index in torch.unravel_index(torch.tensor(first), wrong.shape)]
    values = f"{float(got.flatten()[first]):.6g}, expected {float(expected.flatten()[first]):.6g}"
    return f"{int(wrong.sum())} of {wrong.numel()} elements are wrong; at {at}: {values}"


def gpu_times(call: Call, flush: torch.Tensor) -> list[float]:
    events = [[torch.cuda.Event(enable_timing=True) for _ in "ab"] for _ in range(LAUNCHES)]
    torch.cuda._sleep(4_000_000)  # lets the host queue ahead, so that its overhead is not timed
    for start, end in events:
        flush.max()  # a read: it leaves no dirty lines in L2 to write back
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) * 1e3 for start, end in events]


def host_times(call: Call) -> list[float]:
    start = time.perf_counter()
    call()
    return [(time.perf_counter() - start) * 1e6]


class Racer:
    """`announce` is told whose code is about to run, so that a crash or a hang can be put down to it."""

    def __init__(self, settings: Settings, announce: Callable[[str], None]) -> None:
        self.settings, self.announce = settings, announce
        self.sharing = Sharing(settings.locks)
        self.on_gpu = settings.target.startswith("cuda")
        self.device: Callable[[Path], Device] = cache(partial(Device, target=settings.target))
        self.times: Callable[[Call], list[float]] = host_times
        torch.set_float32_matmul_precision("highest")
        if self.on_gpu:
            with self.sharing.preparing():
                self.times = partial(gpu_times, flush=torch.zeros(64 << 20, dtype=torch.int32, device="cuda"))

    def describe(self) -> str:
        name = torch.cuda.get_device_name() if self.on_gpu else "the host"
        return f"{name}, target {self.settings.target}, torch {torch.__version__}"

    def synchronize(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def our_call(self, work: Workload, variant: Variant, result: Result) -> Call:
        device = self.device(variant.library or self.settings.library)
        stream = torch.cuda.current_stream().cuda_stream if self.on_gpu else 0
        start = time.perf_counter()
        kernel = device.load(
            variant.program or work.program, work.defines | variant.defines, " ".join(variant.schedule)
        )
        launch, output = device.launcher(kernel, work.tensors | work.integers, stream), work.result
        launch()
        self.synchronize()
        result.first_seconds[variant.label] = time.perf_counter() - start

        def call() -> torch.Tensor:
            launch()
            return output

        return call

    def verify(self, work: Workload, call: Call, expected: torch.Tensor | None) -> str | None:
        for _ in range(WARM_UPS):
            work.result.fill_(work.start_value)
            got = call()
            self.synchronize()
            if expected is not None and (problem := mismatch(got, expected, work.tolerance, work.least_typical)):
                return problem
        return None

    def admit(self, work: Workload, entries: dict[str, Variant | Peer], result: Result) -> dict[str, Call]:
        """The entries that run and are right. A peer that is less exact than asked is noted, and kept."""
        expected, calls = work.reference(), {}
        for label, entry in entries.items():
            self.announce(label)
            try:
                call = entry.call if isinstance(entry, Peer) else self.our_call(work, entry, result)
                problem = self.verify(
                    work, call, None if isinstance(entry, Peer) and not entry.same_result else expected
                )
            except Exception as error:
                self.synchronize()  # raises again if the context is lost, which takes a new process
                result.problems[label] = f"did not run: {str(error).strip()[:600]}"
                continue
            if problem:
                result.problems[label] = problem
            if isinstance(entry, Peer) or not problem:
                calls[label] = call
        return calls

    def prepare(self, name: str, work: Workload, left_out: dict[str, str]) -> tuple[Result, dict[str, Call]]:
        peers = {label: peer for label, peer in work.peers.items() if self.settings.triton or not peer.uses_triton}
        if not self.on_gpu:
            peers = {"torch-f32": Peer(work.reference)}
        entries: dict[str, Variant | Peer] = {
            **peers,
            **{variant.label: variant for variant in self.settings.entries(name)},
        }
        result = Result(name, work.flops or work.bytes, "TFLOP/s" if work.flops else "TB/s", problems=dict(left_out))
        return result, self.admit(work, {label: entries[label] for label in entries if label not in left_out}, result)

    def race(self, name: str, make: Callable[[], Workload], left_out: dict[str, str]) -> Result:
        with self.sharing.preparing():
            torch.cuda.empty_cache()
            torch.manual_seed(0)
            with torch.device("cuda" if self.on_gpu else "cpu"):
                work = make()
            result, calls = self.prepare(name, work, left_out)
        self.announce("")
        samples: dict[str, list[float]] = {label: [] for label in calls}
        with self.sharing.timing():
            for _ in range(self.settings.rounds):
                for label, call in calls.items():
                    self.announce(label)
                    samples[label] += self.times(call)
        self.announce("")
        ours = {variant.label for variant in self.settings.entries(name)}
        limits = {label for label, peer in work.peers.items() if peer.is_limit}
        for label, times in samples.items():
            group = result.ours if label in ours else result.limits if label in limits else result.peers
            group[label] = statistics.median(times)
        result.void = next(iter(work.peers)) not in result.peers
        return result
