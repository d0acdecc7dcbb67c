"""`tilec tune` through the GPU passes and NVRTC, on the driver of paced_cuda.c."""

from harness import CommandTest, main

# The driver runs no code, so an `out` tensor would hold nothing to compare.
PRODUCT = """
tune BK = {64, 2048};
kernel product(const f16 A[M, K], const f16 B[N, K], f16 C[M, N]) {
    [[threads(128), persistent]]
    grid (m : cdiv(M, 64), n : cdiv(N, 64)) {
        shared f16 a[64, BK], b[64, BK];
        fragment f32 acc[64, 64] = 0;
        %s pipelined (k : cdiv(K, BK)) {
            a = A[m * 64 +: 64, k * BK +: BK];
            b = B[n * 64 +: 64, k * BK +: BK];
            acc += gemm(a, transpose(b));
        }
        C[m * 64 +: 64, n * 64 +: 64] = acc;
    }
}
"""

MICROSCALED = """
kernel product(const e2m1 A[M, K], const e8m0 SA[M, K / 32], const e2m1 B[N, K], const e8m0 SB[N, K / 32],
               f32 C[M, N]) {
    [[threads(128), persistent, cluster(1)]]
    grid (m : cdiv(M, 64), n : cdiv(N, 64)) {
        fragment f32 acc[64, 64] = 0;
        [[stages(2)]] pipelined (k : cdiv(K, 64)) {
            shared e2m1 a[64, 64] = A[m * 64 +: 64, k * 64 +: 64], b[64, 64] = B[n * 64 +: 64, k * 64 +: 64];
            shared e8m0 sa[64, 2] = SA[m * 64 +: 64, k * 2 +: 2], sb[64, 2] = SB[n * 64 +: 64, k * 2 +: 2];
            acc += gemm_blockscaled(a, sa, transpose(b), transpose(sb));
        }
        C[m * 64 +: 64, n * 64 +: 64] = acc;
    }
}
"""


class StandIn(CommandTest):
    def tune(self, attributes: str, *words: str) -> dict:
        self.write("p.tile", PRODUCT % attributes)
        call = ("p.tile", "M=128", "N=128", "K=64", *words)
        self.need("run", *call)
        return self.json("tune", *call, "--exhaustive")

    def test_it_searches_what_is_unsaid_and_outlives_a_broken_context(self) -> None:
        result = self.tune("[[stages(3)]]", "-t", "cuda")
        self.assertEqual([row["setting"] for row in result["candidates"]], ["BK=64 cluster=1", "BK=64"])
        self.assertEqual(
            [(row["setting"], row["outcome"]) for row in result["failures"]], [("BK=64 cluster=4", "failed")]
        )
        self.assertEqual((result["counts"]["too_large"], result["stopped"]), (1, "exhausted"))
        self.assertGreater(result["candidates"][0]["rounds"], 1)

    def test_hoisting_is_tried_although_its_grids_refuse_wide_loads(self) -> None:
        call = (self.write("p.tile", MICROSCALED), "M=256", "N=256", "K=512", "-t", "cuda")
        self.need("run", *call)
        self.assertIn("hoisted=1", [row["setting"] for row in self.json("tune", *call, "--exhaustive")["candidates"]])

    def test_the_model_knows_that_a_native_instruction_decodes_nothing(self) -> None:
        call = (self.write("p.tile", MICROSCALED), "M=128", "N=128", "K=2048", "-t")
        estimates = []
        for target in ("sim:sm_120a", "sim:sm_80"):
            self.need("run", *call, target)
            rows = self.json("tune", *call, target, "--budget", "0.1", "--no-tuning")["candidates"]
            estimates += [row["estimate"] for row in rows if row.get("untuned")]
        self.assertLess(estimates[0], 0.8 * estimates[1])

    def test_an_older_architecture_is_tuned_through_ptx_and_a_crash_is_outlived(self) -> None:
        result = self.tune("", "-t", "cuda:sm_80")
        self.assertEqual((result["target"], result["setting"]), ("cuda:sm_80", "BK=64 stages=3"))
        self.assertEqual(result["counts"]["measured"], 3)
        self.assertEqual(
            [(row["setting"], row["outcome"]) for row in result["failures"]], [("BK=64 stages=6", "crashed")]
        )


if __name__ == "__main__":
    main()
