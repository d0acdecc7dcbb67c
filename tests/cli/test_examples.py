"""The examples compile for the CUDA targets, and the plain products reach Hopper's fast path."""

import os
from concurrent.futures import ThreadPoolExecutor

from harness import EXAMPLES, GEMM, CommandTest, main, some_of

ARCHITECTURES = ("sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120")
SIZES = {
    "attention": ("-DD=128",),
    "softmax": ("-DN=4096",),
}
# These take longer, or are there for what they ask of one target.
HOPPER_SIZES = {
    "attention_backward": ("-DD=128", "-DCAUSAL=true"),
    "attention_bias": ("-DD=128",),
    "attention_capped": ("-DD=128",),
    "attention_decode": ("-DD=128", "-DH=32", "-DG=8"),
    "attention_packed": ("-DD=128",),
    "attention_paged": ("-DD=128", "-DH=32", "-DG=8", "-DPAGE=16"),
    "attention_window": ("-DD=128",),
    "gemm_grouped": (),
    "quantize": ("-k", "quantize_nvfp4"),
    "gemm_w4": (),
    "rms_norm": ("-DN=8192",),
}
PLAIN_PRODUCTS = ("gemm", "gemm_bias_relu", "gemm_split_k", "gated_mlp")


class Examples(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.need(EXAMPLES / "embedding_backward.tile", "-o", "probe.ptx")

    def test_each_compiles_to_a_cubin(self) -> None:
        everywhere = [path for path in sorted(EXAMPLES.glob("*.tile")) if path.stem not in HOPPER_SIZES]
        jobs = [
            (path, arch)
            for turn, path in enumerate(everywhere)
            for arch in (ARCHITECTURES if path == GEMM else some_of(ARCHITECTURES, turn, 2))
        ]
        self.assertIn((GEMM, "sm_90a"), jobs)
        commands = [
            (path, "-o", f"{path.stem}.{arch}.cubin", "-t", f"cuda:{arch}", *SIZES.get(path.stem, ()))
            for path, arch in jobs
        ]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
            runs = list(pool.map(lambda words: self.start(*words), commands))
        for words, run in zip(commands, runs, strict=True):
            with self.subTest(words[2]):
                self.assertEqual(run.returncode, 0, run.stderr)
                self.assertEqual((self.folder / words[2]).read_bytes()[:4], b"\x7fELF")

    def test_plain_products_use_tma_and_wgmma_with_no_spill_or_serialisation(self) -> None:
        for name in PLAIN_PRODUCTS:
            with self.subTest(name):
                (kernel,) = self.json("explain", EXAMPLES / f"{name}.tile", "-t", "cuda:sm_90a")["kernels"]
                choices = " ".join(remark["message"] for remark in kernel["remarks"] if remark["kind"] == "choice")
                self.assertIn("wgmma", choices)
                self.assertIn("TMA", choices)
                self.assertNotIn("serialized", kernel["toolchain_log"])
                for function in kernel["functions"]:
                    self.assertEqual((function["spill_store_bytes"], function["stack_bytes"]), (0, 0))

    def test_the_larger_examples_and_a_long_row_neither_spill_nor_serialise_on_hopper(self) -> None:
        for name, sizes in (HOPPER_SIZES | {"softmax": ("-DN=131072",)}).items():
            with self.subTest(name):
                (kernel,) = self.json("explain", EXAMPLES / f"{name}.tile", "-t", "cuda:sm_90a", *sizes)["kernels"]
                self.assertNotIn("serialized", kernel["toolchain_log"])
                self.assertEqual({function["spill_store_bytes"] for function in kernel["functions"]}, {0})

    def test_accumulators_are_not_read_in_flight_when_the_result_is_stored_by_lanes(self) -> None:
        for sizes in (("M=130", "N=259", "K=200"), ("M=130", "N=258", "K=200")):
            (kernel,) = self.json("explain", GEMM, "-t", "cuda:sm_90a", *sizes)["kernels"]
            self.assertIn("registers", kernel["toolchain_log"])
            self.assertNotIn("serialized", kernel["toolchain_log"])


if __name__ == "__main__":
    main()
