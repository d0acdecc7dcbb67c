"""`tilec tune` on real code, with candidates that are slow, wrong, faulty and endless."""

import json
import os
import signal
import subprocess
import time

import numpy as np
from harness import TILEC, CommandTest, main

# Each value of WAY does the same in its own time, unless FAULTS is set.
WAYS = """
const FAULTS = false;
tune WAY = {%s};
tune UNUSED = {1, 2, 3};
kernel ways(const i32 Index[N], f32 Sum[N], out f32 Y[N]) {
    require(WAY != 5 || N > 1000, "too few");
    grid (b : N) {
        f32 x = Index[b];
        for (i : WAY == 2 ? 1 : 1000000)
            x = max(sqrt(x * x), 0);
        assert(Index[b] >= 300 && !(FAULTS && WAY == 3));
        while (FAULTS && WAY == 4 && atomic_load(Sum[b]) < 5) {}
        if (!(FAULTS && WAY == 6 && b == N - 1))
            Y[b] = x;
        Sum[b] += FAULTS && WAY == 7 ? 1.001 * x : x;
    }
}
"""
CALL = ("-t", "cpu", "N=8", "--range", "Index=300..400")


class Tune(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        os.environ["TILEC_TUNING_DIR"] = str(self.folder / "the store")
        self.write("ways.tile", WAYS % "1, 2")
        self.need("run", "ways.tile", *CALL)

    def entries(self, name: str) -> list[dict]:
        return json.loads((self.folder / name).read_text())["entries"]

    def launch(self, *words: str) -> subprocess.Popen:
        command = [TILEC, "tune", "ways.tile", *words, "--json"]
        return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, start_new_session=True)

    def test_host_code_may_make_views(self) -> None:
        self.write(
            "views.tile",
            """
            tune STEP = {1, 2};
            kernel copy(const f32 X[M, N], out f32 Y[M, N]) { grid (m : M, n : N) Y[m, n] = X[m, n]; }
            kernel views(const f32 X[2, N, 6], out f32 Y[6, N], out f32 Z[N, 2, 3]) {
                require(N % STEP == 0, "N must be a multiple of STEP");
                copy(transpose(X[0]), Y);
                view split = reshape(X[1], N, 2, 3);
                grid (n : N) Z[n] = split[n];
            }""",
        )
        result = self.json("tune", "views.tile", "-k", "views", "-t", "cpu", "N=4", "--exhaustive")
        self.assertEqual((result["counts"]["measured"] > 0, result["failures"]), (True, []))
        self.succeeds("check", "views.tile", "-k", "views", "-t", "cpu", "N=3")

    def test_the_fastest_is_kept_and_used_and_the_inputs_are_untouched(self) -> None:
        np.save(self.folder / "sum.npy", np.ones(8, "f4"))
        before = self.files()["sum.npy"]
        result = self.json("tune", "ways.tile", *CALL, "Sum=sum.npy", "--budget", "60", "-o", "out.json")
        self.assertEqual([row["setting"] for row in result["candidates"]], ["WAY=2", "WAY=1"])
        self.assertEqual((result["setting"], result["failures"], len(result["saved"])), ("WAY=2", [], 2))
        self.assertEqual((result["stopped"], self.files()["sum.npy"]), ("exhausted", before))
        self.assertEqual([(e["sizes"], e["setting"]) for e in self.entries("out.json")], [({"N": 8}, "WAY=2")])

        ran = self.json("run", "ways.tile", *CALL)
        self.assertEqual(ran["setting"], "WAY=2")
        self.assertNotIn("setting", self.json("run", "ways.tile", *CALL, "--no-tuning"))
        again = self.succeeds("tune", "ways.tile", *CALL, "--exhaustive", "-o", "out.json").stdout
        self.assertRegex(again, r"\n +1 .* WAY=2  \(stored before\)\n +2 .* WAY=1  \(untuned\)\n")
        self.assertEqual(len(self.entries("out.json")), 1)

    def test_bad_candidates_are_reported_and_skipped(self) -> None:
        self.write("ways.tile", WAYS % "1, 3, 4, 5, 6, 7, 2")
        result = self.json("tune", "ways.tile", *CALL, "-D", "FAULTS=true", "--exhaustive", "--time-limit", "2")
        failures = {row["setting"]: row for row in result["failures"]}
        outcomes = {setting: row["outcome"] for setting, row in failures.items()}
        self.assertEqual(outcomes, {"WAY=3": "failed", "WAY=4": "hung", "WAY=6": "wrong", "WAY=7": "wrong"})
        self.assertIn("ways.tile:11", failures["WAY=3"]["message"])
        self.assertRegex(failures["WAY=6"]["message"], r"Y\[7\] is -?nan")
        self.assertIn("Sum[0] is", failures["WAY=7"]["message"])
        self.assertEqual((result["setting"], result["counts"]["refused"]), ("WAY=2", 1))

    def test_neither_a_mask_nor_a_minus_one_hides_a_wrong_candidate(self) -> None:
        self.write(
            "k.tile",
            """tune WAY = {1, 2, 3};
            kernel k(const f32 X[4], out f32 Y[4], out i32 Found[4]) {
                grid (b : 4) {
                    Y[b] = b == 0 ? -1e30 : WAY == 2 ? 0 : X[b] * X[b];
                    if (WAY != 3) Found[b] = -1;
                }
            }""",
        )
        failures = self.json("tune", "k.tile", "-t", "cpu", "--exhaustive")["failures"]
        self.assertEqual(sorted(row["setting"] for row in failures if row["outcome"] == "wrong"), ["WAY=2", "WAY=3"])

    def test_a_reference_that_shows_nothing_ends_it(self) -> None:
        self.write("k.tile", "kernel k(const f32 X[N], out f32 Y[N]) { grid (b : N) Y[b] = sqrt(X[b] - 2); }")
        for size in ("N=4", "N=0"):
            run = self.start("tune", "k.tile", "-t", "cpu", size)
            self.assertEqual(run.returncode, 1)
            self.assertIn("nothing to compare", run.stderr)
        self.assertEqual(list((self.folder / "the store").iterdir()), [])

    def test_a_fault_of_the_reference_ends_it(self) -> None:
        run = self.start("tune", "ways.tile", "-t", "cpu", "N=8")
        self.assertEqual(run.returncode, 1)
        self.assertRegex(run.stderr, r"(?s)give it a file or --range Index=.*ways.tile:11.*general variant")
        self.assertEqual(list((self.folder / "the store").iterdir()), [])

    def test_ctrl_c_keeps_what_was_measured(self) -> None:
        # With one compiler, WAY=1 is measured before WAY=4, which never ends, is compiled.
        self.write("ways.tile", WAYS % "1, 4")
        terminal, progress = os.openpty()
        command = [TILEC, "tune", "ways.tile", *CALL, "-DFAULTS=true", "-j1", "--time-limit=200", "--json"]
        with subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=progress, start_new_session=True
        ) as tuner:
            os.close(progress)
            shown = b""
            while b"best" not in shown:
                shown += os.read(terminal, 4096)
            start = time.monotonic()
            os.killpg(tuner.pid, signal.SIGINT)
            result = json.loads(tuner.communicate(timeout=100)[0])
        os.close(terminal)
        self.assertLess(time.monotonic() - start, 30)
        self.assertEqual((tuner.returncode, result["stopped"], result["setting"]), (130, "interrupted", "WAY=1"))
        self.assertEqual([entry["setting"] for entry in self.entries(result["saved"][0])], ["WAY=1"])
        self.assertRaises(ProcessLookupError, os.killpg, tuner.pid, 0)

    def test_writers_at_once_lose_no_entry_and_keep_unknown_keys(self) -> None:
        self.write("ways.tile", WAYS % "2")
        self.write("out.json", '{"format": "tilec-tuning", "version": 1, "note": "mine", "entries": []}')
        words = ("-t", "cpu", "--range", "Index=300..400", "-o", "out.json", "--no-tuning")
        for tuner in [self.launch(*words, f"N={size}") for size in range(1, 5)]:
            tuner.communicate(timeout=200)
            self.assertEqual(tuner.returncode, 0)
        self.assertEqual(sorted(entry["sizes"]["N"] for entry in self.entries("out.json")), [1, 2, 3, 4])
        self.assertIn("mine", (self.folder / "out.json").read_text())
        self.assertFalse((self.folder / "the store").exists())

    def test_wrong_usage_is_found_before_any_work(self) -> None:
        self.write("notes.json", '{"mine": 1}')
        self.fails(1, "it is left as it is", "tune", "ways.tile", *CALL, "-o", "notes.json")
        self.fails(1, "it is left as it is", "tune", "ways.tile", *CALL, "-o", "ways.tile")
        self.fails(2, "writes JSON", "tune", "ways.tile", *CALL, "-o", "ways.cubin")
        self.fails(1, "--json prints", "tune", "ways.tile", *CALL, "-o", "/dev/stdout")
        self.fails(1, "no/out.json", "tune", "ways.tile", *CALL, "-o", "no/out.json")
        self.fails(1, "'N'", "tune", "ways.tile", "-t", "cpu")
        self.fails(2, "above 0", "tune", "ways.tile", *CALL, "--budget", "0")
        self.fails(2, "no speed to tune", "tune", "ways.tile", "N=8", "-t", "interp")
        self.fails(2, "no target 'gpu'", "tune", "ways.tile", "N=8", "-t", "gpu")
        self.succeeds("ways.tile", "-o", "ways.tir")
        self.fails(2, "needs source", "tune", "ways.tir", *CALL)


if __name__ == "__main__":
    main()
