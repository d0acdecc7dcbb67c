"""Every operator against its reference. TILEC_ALL_CASES=1 compiles all its tests for HIP, not only the first."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

from harness import CommandTest, main

SOME = () if os.getenv("TILEC_ALL_CASES") else ("--case", 1)


class Library(CommandTest):
    def each(self, action: str, target: str, *words: object) -> list[dict]:
        """Each operator has a process of its own, so that one which crashes is named."""
        self.need("ops", action, "softmax", "M=1", "N=1", "-t", target)
        found = []
        with ThreadPoolExecutor(max(1, min(os.cpu_count() or 1, 16) // 2)) as pool:
            runs = {
                name: pool.submit(self.succeeds, "ops", action, name, "--tests", "-t", target, "--json", *words)
                for name in (operator["name"] for operator in self.json("ops", "list")["operators"])
            }
        for name, future in runs.items():
            with self.subTest(name):
                run = future.result()
                cases = json.loads(run.stdout)["operators"][0]["cases"]
                self.assertEqual(run.stderr, "")
                self.assertTrue(cases)
                found += cases
        return found

    def check(self, target: str) -> None:
        self.assertTrue(all(case["compared"] > 0 for case in self.each("check", target)))

    def compile(self, target: str, *words: object) -> None:
        self.assertTrue(all(case["kernels"][0]["functions"] for case in self.each("explain", target, *words)))

    def test_cpu(self) -> None:
        self.check("cpu")

    def test_cuda(self) -> None:
        self.check("cuda")

    def test_sim(self) -> None:
        self.check("sim:sm_90a")

    def test_hip(self) -> None:
        self.write("empty.tile", "kernel empty(f32 X[1]) { grid (i : 1) X[0] = 0; }")
        self.need("empty.tile", "-o", "empty.hsaco")
        self.compile("hip:gfx942", *SOME)

    def test_metal(self) -> None:
        self.compile("metal")


main()
