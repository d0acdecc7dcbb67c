"""Each way that a product or a mixture of experts can run on a GPU, on the target that is the second argument.

Most are chosen only for shapes too large to check, so each is made the only kernel of a copy of its manifest."""

import json
import shutil
import sys

from harness import EXAMPLES, CommandTest, main

TARGET = sys.argv.pop(2)

# Several tiles with ragged edges; and for a split, few tiles and many steps.
TILED = {"M": 133, "N": 272, "K": 144}
SPLIT = {"M": 13, "N": 48, "K": 2176}


class Schedules(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.need("ops", "check", "softmax", "M=1", "N=1", "-t", TARGET)
        shutil.copytree(EXAMPLES.parent / "ops", self.folder / "ops")

    def manifest(self, name: str) -> dict:
        return json.loads((EXAMPLES.parent / "ops" / f"{name}.json").read_text())

    def check(self, name: str, kernel: dict, *cases: dict) -> None:
        only = {key: value for key, value in kernel.items() if key != "when"}
        path = self.write(f"ops/{name}.json", json.dumps(self.manifest(name) | {"kernels": [only], "tests": cases}))
        (operator,) = self.json("ops", "check", path, "-t", TARGET)["operators"]
        self.assertEqual([case["compared"] > 0 for case in operator["cases"]], [True] * len(cases))

    def check_every_kernel(self, name: str, tiled: dict) -> None:
        for kernel in self.manifest(name)["kernels"]:
            when, defines = kernel.get("when", ""), kernel.get("defines", {})
            case = SPLIT if defines.get("SPLIT") else tiled
            if "gemv" in kernel["kernel"] or defines.get("INDEXED"):
                case = case | {"M": 2}
            if "T == f32" in when:
                case = case | {"T": "f32"}
            elif when.startswith("!gpu"):
                continue
            with self.subTest(when):
                self.check(name, kernel, case)

    def test_linear(self) -> None:
        self.check_every_kernel("products/linear", TILED)

    def test_int8(self) -> None:
        self.check_every_kernel("products/linear_int8", TILED | {"M": 69, "Residual": False})

    def test_fp8_by_row(self) -> None:
        self.check_every_kernel("products/linear_fp8", TILED | {"M": 69, "Bias": False})

    def test_fp8_by_block(self) -> None:
        self.check_every_kernel("products/linear_fp8_block", TILED | {"M": 69})

    def test_mx(self) -> None:
        self.check_every_kernel("products/linear_mx", {"M": 69, "N": 144, "K": 288})

    def test_w4(self) -> None:
        case = {"M": 69, "N": 160, "K": 256}
        self.check_every_kernel("products/linear_w4", case)
        self.check("products/linear_w4", {"kernel": "linear_w4.tile", "defines": {"STEP": 64}}, case)

    def test_batched(self) -> None:
        self.check_every_kernel("products/batched_matmul", TILED | {"G": 2, "M": 69, "K": 72})

    def test_conv2d(self) -> None:
        case = {"B": 2, "H": 9, "W": 9, "C": 72, "N": 40, "R": 3, "S": 2, "PAD_H": 1}
        self.check_every_kernel("products/conv2d", case)

    def test_experts(self) -> None:
        """Which covers the grouped products."""
        case = {"M": 150, "CHOICES": 4, "E": 2, "H": 72, "I": 136}
        self.check_every_kernel("experts/moe_experts", case)
        usual = self.manifest("experts/moe_experts")["kernels"][-1]
        self.check("experts/moe_experts", usual | {"defines": {"COPIED": True}}, case)

    def test_stream_k_with_whole_waves_and_shares_that_span_tiles(self) -> None:
        """The simulator has four processors, so these leave 3, 0, 1 and 3 tiles after the whole waves."""
        kernel = {"kernel": "stream_k.tile:stream_k", "defines": {"BM": 64, "BN": 64}}
        shapes = [(5, 440, 328), (70, 120, 72), (3, 8, 1000), (130, 8, 0)]
        self.check("products/linear", kernel, *({"M": m, "N": n, "K": k} for m, n, k in shapes))


main()
