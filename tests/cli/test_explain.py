"""`tilec explain`."""

import numpy as np
from harness import EXAMPLES, GEMM, CommandTest, main

HOPPER = ("-t", "sim:sm_90a")  # the same choices as on the GPU, and no NVRTC is needed
TRAPS = """kernel traps(const f16 A[M, 32], out f32 C[32, 32]) {
    grid (i : 1)
        pipelined (k : M) {
            if (A[k, 0] > 0) break; // \x1b[2J
            C = gemm(A[k +: 32] * 2, A[0 +: 32] * 2);
        }
}
"""
THIN = """kernel thin(const bf16 X[4, K], const bf16 W[16, K], out f32 Y[4, 16, 1]) {
    grid (i : 1) {
        fragment f32 sums[4, 16, 1] = 0;
        pipelined (k : cdiv(K, 512)) sums += reduce_sum(X[:, none, k * 512 +: 512] * W[:, k * 512 +: 512], 2);
        Y = sums;
    }
}
"""


class Explain(CommandTest):
    def remarks(self, *words: object) -> str:
        (kernel,) = self.json("explain", *words, *HOPPER)["kernels"]
        return "\n".join(f"{remark['line']} {remark['kind']} {remark['message']}" for remark in kernel["remarks"])

    def test_it_shows_each_remark_once_under_its_line(self) -> None:
        self.need(EXAMPLES / "embedding_backward.tile", "-o", "probe.ptx")
        (kernel,) = self.json("explain", GEMM, "-t", "cuda:sm_90a")["kernels"]
        remarks = [(remark["line"], remark["message"]) for remark in kernel["remarks"]]
        self.assertEqual(len(remarks), len(set(remarks)))
        self.assertEqual(remarks, sorted(remarks, key=lambda remark: remark[0]))
        self.assertTrue(any(line == 12 and "wgmma" in message for line, message in remarks), remarks)
        self.assertGreater(kernel["functions"][0]["registers"], 100)
        text = self.succeeds("explain", GEMM, "-t", "cuda:sm_90a", "--general").stdout
        self.assertRegex(text, r"(?s)   12 \| +acc \+= gemm.*registers +\d+")
        self.assertRegex(text, r"\| +- no TMA")

    def test_what_the_front_end_refuses_and_warns_of_is_there_too(self) -> None:
        self.write("traps.tile", TRAPS)
        remarks = self.remarks("traps.tile")
        self.assertIn("3 refusal the loads of this loop are not overlapped", remarks)
        self.assertIn("5 warning arithmetic widened f16", remarks)
        run = self.succeeds("explain", "traps.tile", *HOPPER)
        self.assertIn("break; // ?[2J\n", run.stdout)
        self.assertTrue(run.stderr.endswith("^\n"), run.stderr)

    def test_sizes_pick_the_variant_that_their_launch_would(self) -> None:
        self.assertNotIn("no TMA", self.remarks(GEMM, f"M={2**20}", f"N={2**20}", "K=64"))
        ragged = (GEMM, "M=256", "N=256", "K=66")
        self.assertIn("10 refusal no TMA", self.remarks(*ragged))
        text = self.succeeds("explain", *ragged, *HOPPER).stdout
        self.assertIn("A has its start or a stride aligned only to 4 bytes", text)

    def test_a_thin_sum_of_products_takes_tensor_cores_only_under_fast_math(self) -> None:
        self.write("exact.tile", THIN)
        self.write("fast.tile", "[[fast_math]] " + THIN)
        self.assertIn("that takes gemm, or fast_math", self.remarks("exact.tile"))
        self.assertNotIn("mma.sync", self.remarks("exact.tile"))
        remarks = self.remarks("fast.tile")
        self.assertIn("mma.sync m16n8k32", remarks)
        self.assertIn("4 warps share out K", remarks)
        self.assertIn("add their shares once", remarks)
        self.assertNotIn("swizzled", remarks)

    def test_a_sum_stays_one_where_a_product_would_cost_the_block_more(self) -> None:
        twice = "Y = sums" + "".join(f" + reduce_sum(X[:, none, {k} +: 2048] * W[:, {k} +: 2048], 2)" for k in (0, 8))
        for source, reason in (
            (THIN.replace("Y = sums", twice), "too much of the shared memory"),
            (THIN.replace("Y = sums", "Y = sums + reduce_max(X[0, 0 +: 65536])"), "a longer tile"),
            (THIN.replace("grid", "[[cluster(2)]] grid"), "asks for a cluster"),
        ):
            self.write("kept.tile", "[[fast_math]] " + source)
            remarks = self.remarks("kept.tile")
            self.assertIn(reason, remarks)
            self.assertNotIn("mma.sync", remarks)

    def test_a_file_gives_its_order(self) -> None:
        np.save(self.folder / "a.npy", np.zeros((16, 64), order="F"))
        (kernel,) = self.json("explain", GEMM, "A=a.npy", "N=64", *HOPPER)["kernels"]
        self.assertEqual((kernel["variant"], kernel["unusual_tensors"]), ("launch", ["A is contiguous along axis 0"]))
        self.fails(2, "saves nothing", "explain", GEMM, "C=c.npy", *HOPPER)

    def test_only_the_sizes_that_tiles_need_must_be_given(self) -> None:
        (kernel,) = self.json("explain", EXAMPLES / "softmax.tile", "N=512", *HOPPER)["kernels"]
        self.assertEqual(kernel["variant"], "usual")
        self.fails(1, "'N' is needed at compile time", "explain", EXAMPLES / "softmax.tile", "M=4", *HOPPER)


if __name__ == "__main__":
    main()
