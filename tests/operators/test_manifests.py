"""`tilec ops` on manifests of the tests' own, and what must hold of the library's."""

import json
import os

from harness import EXAMPLES, CommandTest, main

KERNELS = """
typedef f32 T;
const FACTOR = 2, HAS_B = true, SLIP = 0;
kernel scale(const T X[N], const T B[N], out T Y[N]) {
    grid (i : N) Y[i] = X[i] * FACTOR + (HAS_B ? B[i] : 0) + (i == 3 ? SLIP : 0);
}
kernel wide(const T X[N], const T B[N], out T Y[N]) { scale(X, B, Y); }
kernel careless(const T X[N], const T B[N], out T Y[N]) { grid (i : N) Y[i] = X[i] * FACTOR + B[i]; }
kernel short(const T X[N], const T B[N], out T Y[N]) { grid (i : N - 1) Y[i] = X[i] * FACTOR + B[i]; }
kernel other(const T X[N], const T C[N], out T Y[N]) {}
kernel reversed(const T X[N], const T B[N], out T Y[N]) { scale(X, B, Y[N - 1 +: N by -1]); }
kernel fold(T Y[N]) { grid (i : 1) Y = Y + Y[N - 1 +: N by -1]; }
kernel checked(const T X[N], const T B[N], out T Y[N]) {
    grid (i : N) assert(X[i] >= N && X[i] <= 2 * N && B[i] == i);
    scale(X, B, Y);
}
kernel count(out T B[N]) { grid (i : N) B[i] = i; }
"""
SLOW_UNTUNED = """{
    grid (i : N) {
        f32 sum = X[i];
        for (step : WASTE) sum = max(sin(sum), -1);
        Y[i] = sum > 2e9 ? 0 : X[i] * FACTOR + (HAS_B ? B[i] : 0);
    }
}"""
MANIFEST = {
    "format": 1,
    "summary": "Y = X * FACTOR + B",
    "signature": ["const T X[N]", "const T B[N]", "out T Y[N]"],
    "types": {"T": ["f32", "f16"]},
    "options": {"FACTOR": 3},
    "optional": {"B": "HAS_B"},
    "kernels": [
        {"kernel": "k.tile", "when": "N <= 8 && T == f32"},
        {"kernel": "k.tile:wide", "when": "N % 4 == 0 || !HAS_B"},
    ],
    "reference": "k.tile",
    "tolerance": 0,
    "flops": "FACTOR * N",
    "tests": [{"N": 5}, {"N": 12, "T": "f16"}, {"N": 9, "B": False, "FACTOR": -0.5}],
}
CHECK = ("ops", "check", "scale.json", "-t", "interp")


class Manifests(CommandTest):
    def manifest(self, **changes: object) -> None:
        self.write("k.tile", KERNELS)
        fields = {name: value for name, value in (MANIFEST | changes).items() if value is not None}
        self.write("scale.json", json.dumps(fields, indent=1))

    def cases(self, *words: object) -> list[dict]:
        return self.json(*words)["operators"][0]["cases"]

    def test_the_first_kernel_that_serves_is_taken(self) -> None:
        self.manifest()
        found = [(case["kernel"], case["compared"]) for case in self.cases(*CHECK)]
        self.assertEqual(found, [("scale", 5), ("wide", 12), ("wide", 9)])
        self.assertEqual([case["kernel"] for case in self.cases(*CHECK, "--case", 2)], ["wide"])
        self.fails(1, "there is no such case", *CHECK, "--case", 4)

    def test_a_call_that_none_serves_gets_every_reason(self) -> None:
        self.manifest()
        reasons = (
            "no kernel of scale serves this call:\n"
            "  scale needs N <= 8 && T == f32, but has N = 5, T = f16\n"
            "  wide needs N % 4 == 0 || !HAS_B, but has N = 5, HAS_B = 1\n"
        )
        self.fails(1, reasons, *CHECK, "N=5", "T=f16")
        self.fails(1, "T of scale cannot be 'i8'; it may be f32, f16", *CHECK, "N=5", "T=i8")
        self.fails(1, "FACTOR of scale takes a number, true or false, not '1 << 2'", *CHECK, "N=5", "FACTOR=1 << 2")

    def test_a_wrong_kernel_fails_the_check(self) -> None:
        self.manifest(kernels=[{"kernel": "k.tile", "defines": {"SLIP": 0.001}}], tolerance=1e-5)
        self.fails(1, "Y[3] is", *CHECK, "N=5")
        self.succeeds(*CHECK, "N=5", "tolerance=0.01")
        self.manifest(kernels=[{"kernel": "k.tile:short"}])
        self.fails(1, "Y[4] is nan, and the reference has", *CHECK, "N=5")

    def test_a_kernel_must_keep_to_the_signature(self) -> None:
        self.manifest(kernels=[{"kernel": "k.tile:careless"}])
        self.succeeds(*CHECK, "N=5")
        self.fails(1, "'B' is used although the call leaves it out", *CHECK, "N=5", "B=false")
        self.manifest(kernels=[{"kernel": "k.tile:other"}])
        self.fails(1, "kernel other differs from 'signature' at 'B'", *CHECK)

    def test_inputs_are_prepared_and_results_normalized(self) -> None:
        self.manifest(kernels=[{"kernel": "k.tile:checked"}], ranges={"X": ["N", "2 * N"]}, prepare="k.tile:count")
        self.succeeds(*CHECK, "N=50")
        self.manifest(kernels=[{"kernel": "k.tile:reversed"}])
        self.fails(1, "Y[0] is", *CHECK, "N=5")
        self.manifest(kernels=[{"kernel": "k.tile:reversed"}], normalize="k.tile:fold")
        self.succeeds(*CHECK, "N=5")

    def test_formulas(self) -> None:
        for formula, value in {
            "2 + 3 * 4 - 6 / 4": 12.5,
            "20 - 5 - 3 + -N % 3": 10,
            "N > 4 ? N >= 6 ? 1 : 2 : 3": 2,
            "(0 || 1 && 0) + (N != 5) + 2 * (1 < 2 == true) + 4 * !gpu": 2,
            "min(N, 2) + max(N, 7) + cdiv(N, 2) + floor(N / 2)": 14,
            "bytes(T) + bytes(e2m1) + FACTOR + 1.25e2 + 5e-1": 133,
        }.items():
            self.manifest(flops=formula)
            (case,) = self.cases("ops", "list", "scale.json", "N=5")
            self.assertEqual((case["operations"], case["bytes"]), (value, 60), formula)

    def test_bench_takes_its_work_from_the_manifest(self) -> None:
        self.manifest(workloads=[{"name": "a model", "N": 64, "B": False}])
        (case,) = self.cases("ops", "bench", "scale.json", "-t", "interp")
        self.assertEqual(case["bytes"], 512)
        self.assertGreater(case["seconds"], 0)

    def test_faults_are_named(self) -> None:
        for changes, message in [
            ({"format": 2, "new": 1}, "it is in format 2"),
            ({"kernel": []}, "a manifest has no field 'kernel'"),
            ({"reference": None}, "'reference' is missing"),
            ({"reference": "lost.tile"}, "cannot read 'lost.tile'"),
            ({"kernels": [{"when": "N"}]}, "'kernels' must be a list of objects with 'kernel'"),
            ({"kernels": [{"kernel": "k.tile", "when": "M < 3"}]}, "'M' is no size, scalar, option or type"),
            ({"kernels": [{"kernel": "k.tile", "when": "(N"}]}, "expected ')' at its end"),
            ({"kernels": [{"kernel": "k.tile", "when": "N 3"}]}, "expected an operator before '3'"),
            ({"kernels": [{"kernel": "k.tile", "when": "(" * 9999}]}, "in 'when'"),
            ({"kernels": [{"kernel": "k.tile", "defines": {"TYPO": 1}}]}, "-D TYPO: the program has no"),
            ({"types": {"T": ["f33"]}}, "'f33' is no type"),
            ({"optional": {"Q": "HAS_Q"}}, "no tensor of the signature"),
            ({"signature": ["const T X[N], f32 a", "const T B[N]"]}, "must declare one parameter"),
            ({"signature": ["const T X[N]", "const T B[N"]}, "scale.json (its signature):2:"),
            ({"tolerance": {"f32": 0}}, "has no entry 'f16'"),
            ({"ranges": {"N": [0, 1]}}, "'N' is not a tensor"),
        ]:
            self.manifest(**changes)
            self.fails(1, message, *CHECK)
        self.write("scale.json", '{\n"format": 1,,\n}')
        self.fails(1, "scale.json:2: error: this is not JSON", *CHECK)
        self.fails(1, "there is no operator 'norm'; there are", "ops", "list", "norm")
        self.fails(2, "takes list, check, bench, tune or explain", "ops")

    def test_a_file_as_windows_saves_it(self) -> None:
        self.manifest()
        text = (self.folder / "scale.json").read_text().replace("\n", "\r\n").replace("Y = X", "é = X")
        (self.folder / "scale.json").write_bytes(text.encode("utf-8-sig"))
        self.assertIn("é = X", self.succeeds("ops", "list", self.folder / "scale.json").stdout)
        self.succeeds("ops", "check", self.folder / "scale.json", "-t", "interp")

    def test_the_tuning_file_beside_it_is_read(self) -> None:
        self.manifest()
        self.write("scale.tuning.json", "[]")
        self.fails(1, "as a tuning file", *CHECK)

    def test_tuning_makes_the_file_that_later_calls_follow(self) -> None:
        self.manifest(workloads=[{"name": "with", "N": 4096}, {"name": "without", "N": 4096, "B": False}])
        self.need("ops", "check", "scale.json", "-t", "cpu", "--case", 1)
        self.write("k.tile", "tune WASTE = {200, 0};" + KERNELS.replace("{ scale(X, B, Y); }", SLOW_UNTUNED, 1))
        cases = self.cases("ops", "tune", "scale.json", "-t", "cpu", "-o", "scale.tuning.json", "--exhaustive")
        self.assertEqual([(case["kernel"], case["setting"]) for case in cases], [("wide", "WASTE=0")] * 2)
        self.assertEqual(len(json.loads((self.folder / "scale.tuning.json").read_text())["entries"]), 2)
        explained = self.succeeds("ops", "explain", "scale.json", "-t", "cpu").stdout
        self.assertEqual(explained.count("WASTE=0"), 2)
        self.fails(2, "--budget is for `tilec ops tune` alone", *CHECK, "--budget", 1)
        self.fails(2, "no speed to tune", "ops", "tune", "scale.json", "-t", "interp")


class Library(CommandTest):
    def test_a_kernel_serves_every_workload(self) -> None:
        names = [operator["name"] for operator in self.json("ops", "list")["operators"]]
        self.assertIn("rms_norm", names)
        for operator in self.json("ops", "list", *names)["operators"]:
            with self.subTest(operator["name"]):
                self.assertTrue(operator["cases"])
                self.assertTrue(all(case["bytes"] > 0 and "name" in case["case"] for case in operator["cases"]))

    def test_every_shipped_setting_is_taken_by_its_workload(self) -> None:
        """An entry is lost when its kernel's source changes."""
        files = sorted(EXAMPLES.with_name("ops").glob("*/*.tuning.json"))
        without_nvrtc = os.environ | {"TILEC_NVRTC": str(self.folder)}
        self.assertTrue(files)
        for file in files:
            with self.subTest(file.name):
                name = file.name.partition(".")[0]
                explained = self.start("ops", "explain", name, "-t", "cuda:sm_90a", env=without_nvrtc).stdout
                measured = [entry for entry in json.loads(file.read_text())["entries"] if "seconds" in entry]
                self.assertEqual(explained.count("as tuned for"), len(measured))

    def test_only_large_products_are_hoisted(self) -> None:
        without_nvrtc = os.environ | {"TILEC_NVRTC": str(self.folder)}
        for name, element in ("linear_mx", "T=e4m3"), ("linear_w4", "T=f16"):
            for m, n, hoists in (2048, 8192, True), (256, 28672, False), (65536, 64, False):
                words = (name, f"M={m}", f"N={n}", "K=8192", element, "Bias=false", "Residual=false")
                explained = self.start("ops", "explain", *words, "-t", "cuda:sm_90a", env=without_nvrtc).stdout
                self.assertEqual("operand is hoisted" in explained, hoists, words)

    def test_a_shipped_schedule_is_given_up_where_its_threads_are_too_few(self) -> None:
        sizes = ("B=64", "G=1", "P=16384", "PAGE=16", "W=256", "D=128", "E=128", "Sinks=false", "Lse=false")
        without_nvrtc = os.environ | {"TILEC_NVRTC": str(self.folder)}
        for heads, fits in [(8, True), (128, False)]:
            words = ("ops", "explain", "attention_paged", f"H={heads}", *sizes, "-t", "cuda:sm_90a")
            explained = self.start(*words, env=without_nvrtc).stdout
            self.assertIn("in the operator's tuning file", explained)
            self.assertEqual("+ 64 threads compute" in explained, fits)
            self.assertEqual("the compiler chooses its own" in explained, not fits)

    def test_a_backward_operator_has_the_same_defaults(self) -> None:
        manifests = {operator["name"]: operator["manifest"] for operator in self.json("ops", "list")["operators"]}
        for name, forward in manifests.items():
            if "backward" not in forward:
                continue
            backward = manifests[forward["backward"]]
            scalars = {text for text in backward["signature"] if "[" not in text}
            self.assertLessEqual(scalars, set(forward["signature"]), name)
            self.assertLessEqual(backward.get("options", {}).items(), forward.get("options", {}).items(), name)


main()
