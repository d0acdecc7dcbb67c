"""Engines give the answers of separate launches, say who waits for whom, and fail when a wait is taken out."""

import json
import os
from pathlib import Path

from harness import EXAMPLES, CommandTest, main

PROGRAMS = Path(__file__).with_name("engines.tile")
SMOOTH = (PROGRAMS, "-k", "smooth", "N=700", "steps=3")
HALVE = (PROGRAMS, "-k", "halve", "N=1001")
SCATTER = (PROGRAMS, "-k", "scatter", "N=300", "--range", "Index=0..300")
RUN_AHEAD = (PROGRAMS, "-k", "run_ahead", "N=50", "S=70")
LAYERS = (PROGRAMS, "-k", "layers", "M=100", "D=128", "L=2")
DEEP_RINGS = (PROGRAMS, "-k", "deep_rings", "K=70")
EXPERTS = (EXAMPLES / "engine" / "moe_layer.tile", "M=2", "D=256", "E=4", "F=128")
LLAMA = (
    *(EXAMPLES / "engine" / "llama_step.tile", "-k", "step", "M=2", "D=256", "F=256", "H=4", "G=2", "E=64", "L=2"),
    *("V=100", "P=600", "--range", "Tokens=0..100", "--range", "Position=300..301", "--range", "Attention=-0.1..0.1"),
)

# Stands in for the C++ compiler. It first edits the kernel with the sed command in $EDIT.
MUTATOR = """#!/bin/sh
for source; do :; done
sed "/^#line 1/,\\$ $EDIT" "$source" >"$source.new" && mv "$source.new" "$source"
exec c++ "$@"
"""
TWO_GRIDS = "grid (i : N) Y[i] = i;\ngrid (i : N) Y[i] += 1;"


def removal(call: str) -> str:
    return f"s|^ *{call}.*;|// &|"


class Engine(CommandTest):
    def explained(self, *words: object) -> tuple[int, str]:
        """How many functions the kernel has, and its remarks, each after its line's number."""
        environment = os.environ | {"TILEC_NVRTC": str(self.folder / "none")}  # the toolchain adds only time
        run = self.start("explain", *words, "--json", env=environment)
        self.assertEqual(run.returncode, 0, run.stderr)
        (kernel,) = json.loads(run.stdout)["kernels"]
        return len(kernel["functions"]), "\n".join(f"{note['line']}: {note['message']}" for note in kernel["remarks"])

    def agrees(self, target: str, *problems: tuple[object, ...]) -> None:
        self.need("check", *SCATTER, "-t", target)
        for problem in problems:
            with self.subTest(target=target, problem=problem[:3]):
                self.assertEqual(self.succeeds("check", *problem, "-t", target).stderr, "")

    def catches(self, problem: tuple[object, ...], edit: str, message: str) -> None:
        mutator = self.write("mutator", MUTATOR)
        mutator.chmod(0o755)
        environment = {"TILEC_SIM_CXX": str(mutator), "TILEC_CACHE_MIB": "0", "EDIT": edit}
        self.fails(1, message, "check", *problem, "-t", "sim:sm_90a", env=os.environ | environment)

    def test_answers_in_the_simulator(self) -> None:
        more_blocks_than_are_watched = (PROGRAMS, "-k", "smooth", "N=66000", "steps=1")
        self.agrees("sim:sm_90a", SMOOTH, more_blocks_than_are_watched, HALVE, RUN_AHEAD, LAYERS, EXPERTS, LLAMA)
        self.agrees("sim:sm_90a", DEEP_RINGS)
        self.agrees("sim:sm_80", LAYERS)
        self.agrees("sim:gfx942", LAYERS)

    def test_answers_on_the_cpu(self) -> None:
        self.agrees("cpu", SMOOTH, HALVE, RUN_AHEAD, LAYERS, EXPERTS)
        run = self.start("check", *SMOOTH, "-t", "cpu", env=os.environ | {"TILEC_NUM_THREADS": "7"})
        self.assertEqual(run.returncode, 0, run.stderr)

    def test_answers_on_cuda(self) -> None:
        self.agrees("cuda", SMOOTH, HALVE, RUN_AHEAD, LAYERS, DEEP_RINGS, EXPERTS, LLAMA)
        slow = (PROGRAMS, "-k", "impatient", "rounds=20000000", "-t", "cuda")
        self.fails(1, "engines.tile:76:5: error: a block waited too long", "run", *slow)

    def test_it_compiles_for_gpus(self) -> None:
        for target, name in ("cuda:sm_90a", "k.cubin"), ("hip:gfx942", "k.hsaco"), ("hip:gfx1100", "k.hsaco"):
            with self.subTest(target):
                command = (PROGRAMS, "-k", "scatter", "-t", target, "-o", name)
                self.need(*command)
                self.assertRegex((self.folder / name).read_bytes(), rb'"version":3.*"together":true')

    def test_a_removed_wait_or_fence_is_caught(self) -> None:
        self.catches(SCATTER, removal("tl_await"), "this block has not waited for that one")
        self.catches(SMOOTH, removal("tl_await.*2432ull"), "this block has not waited for that one")
        self.catches(LAYERS, removal("tl_box_finish"), "this block has not waited for that one")
        self.catches(LAYERS, removal("tl_proxy_fence"), "with no proxy fence")
        self.catches(SMOOTH, "s|\\(tl_load_global<4,\\) 0>|\\1 1>|", "a load takes for constant what the launch writes")

    def test_a_wait_that_cannot_end_names_its_line(self) -> None:
        source = self.write("late.tile", f"[[engine, time_limit(1)]] kernel k(out i32 Y[N]) {{\n{TWO_GRIDS}\n}}")
        self.catches((source, "N=9"), removal("tl_atomic_global"), "late.tile:3:1: error: a block waited too long")

    def test_explain_says_who_waits_for_whom(self) -> None:
        functions, remarks = self.explained(*SCATTER[:3])
        self.assertEqual(functions, 1)
        self.assertIn("58: a block waits for all of the grid at line 57: any of its blocks may write a part", remarks)
        self.assertIn("59: a block waits for no other grid", remarks)
        _, remarks = self.explained(*SMOOTH[:3])
        self.assertIn("34: a block waits for the blocks of the grid at line 33 that share its part of", remarks)
        _, remarks = self.explained(*LAYERS[:3])
        self.assertIn("10: no grid writes it, so it is loaded without waiting for any", remarks)
        self.assertNotIn("9: no grid writes it", remarks)

    def test_early_loads_are_scouted(self) -> None:
        self.succeeds(*LAYERS[:3], "--setting", "lead=64", "-o", "k.cu")
        self.assertRegex((self.folder / "k.cu").read_text(), r"(?s)= tl_keep_ahead<65536, .*?tl_box_prefetch\(")

    def test_a_cache_that_a_grid_writes_is_scouted_too_and_few_loads_are_in_flight(self) -> None:
        def code(setting: str) -> str:
            sizes = (f"-D{size}" for size in LLAMA[3:9])
            self.succeeds(*LLAMA[:3], *sizes, "--setting", setting, "-o", "k.cu")
            return (self.folder / "k.cu").read_text()

        usual = code("flight=64")
        self.assertIn("tl_box_prefetch(Keys_map", usual)
        for unbounded in "flight=1024", "stages=3":
            self.assertGreater(usual.count("tl_signal_wait("), code(unbounded).count("tl_signal_wait("))

    def test_routing_by_data_is_fused(self) -> None:
        functions, remarks = self.explained(EXPERTS[0], "-DE=4")
        self.assertEqual(functions, 1)
        for tensor in "Chosen", "Hidden", "Results":
            self.assertIn(f"that share its part of {tensor}", remarks)

    def test_metal_launches_each_grid(self) -> None:
        functions, remarks = self.explained(*SCATTER[:3], "-t", "metal")
        self.assertEqual(functions, 3)
        self.assertIn("no engine: Metal cannot promise that blocks run at once", remarks)

    def test_what_cannot_be_fused_is_launched_with_a_warning(self) -> None:
        copies = "grid (i : N) B[i] = Y[i]; grid (i : N) Y[i] = B[i] + 1;"
        product = "[[threads(992)]] grid (i : 1) pipelined (k : 2) { shared f16 a[64, 64] = X; Z += a; }"
        for body, reason in (
            (f"{TWO_GRIDS} for (s : 2) {{ global i32 B[N + s]; {copies} }}", "extents change from step to step"),
            (f"{TWO_GRIDS} assert(N > 0);", "the host would have to do this after a grid"),
            (f"{TWO_GRIDS} {product}", "no threads left for its producers"),
        ):
            head = "[[engine]] kernel k(out i32 Y[N], const f16 X[64, 64], f32 Z[64, 64])"
            run = self.succeeds("check", self.write("k.tile", f"{head} {{ {body} }}"), "N=9", "-t", "sim:sm_90a")
            self.assertRegex(run.stderr, f"warning: 'engine' is ignored.*{reason}")

    def test_a_workspace_in_a_branch_that_is_not_taken_costs_nothing(self) -> None:
        branch = "if (N < 5) { global i32 B[N << 50]; grid (i : N) B[i] = i; grid (i : N) Y[i] = B[i]; }"
        source = self.write("k.tile", f"[[engine]] kernel k(out i32 Y[N]) {{ {TWO_GRIDS} {branch} }}")
        self.assertEqual(self.succeeds("check", source, "N=9", "-t", "sim").stderr, "")

    def test_the_trace_has_each_block_after_those_that_it_needs(self) -> None:
        for target in "sim", "cpu":
            with self.subTest(target):
                self.need("check", *SMOOTH, "-t", target)
                self.assertEqual(self.json("bench", *SMOOTH, "-t", target, "--trace", "t.json")["traced_blocks"], 66)
                events = json.loads((self.folder / "t.json").read_text())["traceEvents"]
                ends = {
                    (event["args"]["step"], event["args"]["block"]): event["ts"] + event["dur"]
                    for event in events
                    if event["name"].startswith("grid at line")
                }
                self.assertEqual(set(ends), {(step, block) for step in range(1, 7) for block in range(11)})
                self.assertTrue(all(ends[step, 5] <= ends[step + 2, 5] for step in range(1, 5)))
                self.assertIn("wait", [event["name"] for event in events])

    def test_only_an_engine_has_a_trace(self) -> None:
        self.fails(
            2,
            "write [[engine]] before 'matmul'",
            "bench",
            EXAMPLES / "gemm.tile",
            "M=1",
            "N=1",
            "K=1",
            "-t",
            "interp",
            "--trace",
            "t.json",
        )
        self.fails(2, "not fused on interp", "bench", *SCATTER, "-t", "interp", "--trace", "t.json")


main()
