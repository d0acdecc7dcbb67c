"""The GPU passes take their fast paths on programs of many shapes, and refuse them where they must."""

from harness import EXAMPLES, CommandTest, main

LOWERING = EXAMPLES.parent / "tests" / "lowering"

# Experts chosen by a loaded index, under a loaded condition, with an epilogue that loads and stores.
ROUTED = """
kernel routed(const f16 X[M, K], const f16 W[E, K, N], const i32 Expert[G], const f32 Bias[N], out f16 Y[M, N]) {
    grid (m : G, n : cdiv(N, 128)) {
        int e = Expert[m];
        fragment f32 acc[128, 128] = 0;
        if (e >= 0)
            pipelined (k : cdiv(K, 64))
                acc += gemm(X[m * 128 +: 128, k * 64 +: 64], W[e, k * 64 +: 64, n * 128 +: 128]);
        parallel (i : 128, j : 128) Y[m * 128 + i, n * 128 + j] = tanh(acc[i, j] + Bias[n * 128 + j]);
    }
}
"""

SCALED = """
kernel scaled(const f16 X[M, N], out f16 Y[M, N]) {
    grid (m : cdiv(M, 8), n : cdiv(N, 512))
        parallel (i : 8, j : 512) Y[m * 8 + i, n * 512 + j] = 2 * X[m * 8 + i, n * 512 + j];
}
"""

RECURRENT = """
kernel recurrent(f32 X[N, 256]) {
    grid (b : 1) {
        shared f32 s[256];
        pipelined (k : 1 .. N) {
            s = X[k - 1];
            X[k] += s;
        }
    }
}
"""

DISTANCES = """
kernel distances(const f32 X[M, 256], const f32 Y[N, 256], out f32 D[M, N]) {
    grid (m : cdiv(M, 4), n : cdiv(N, 16))
        D[m * 4 +: 4, n * 16 +: 16] = reduce_sum(abs(X[m * 4 +: 4, none] - Y[n * 16 +: 16]), 2);
}
"""

FILTER = """
kernel filter(const f32 X[2048], const f32 W[N], out f32 Y[1024]) {
    grid (b : 1) {
        shared f32 x[2048] = X * 2;
        fragment f32 y[1024] = 0;
        for (n : min(N, 1024)) y += x[n +: 1024] * W[n];
        Y = y;
    }
}
"""


class Choices(CommandTest):
    def remarks(self, *words: object, kind: str = "choice", target: str = "sm_90a") -> str:
        (kernel,) = self.json("explain", *words, "-t", f"cuda:{target}")["kernels"]
        return "\n".join(remark["message"] for remark in kernel["remarks"] if remark["kind"] == kind)

    def test_rows_stay_in_their_threads(self) -> None:
        for file, kernel, length, choice in [
            ("values.tile", "padded_groups", 7168, "padded"),
            ("values.tile", "column_sums", 8192, "512 threads compute"),
            ("spread.tile", "long_function", 140000, "spread over a cluster of 8"),
        ]:
            words = (LOWERING / file, "-k", kernel, f"N={length}")
            self.assertIn(choice, self.remarks(*words))
            self.assertNotIn("through shared memory", self.remarks(*words, kind="refusal"))

    def test_rows_that_are_only_stretched_are_loaded_wide(self) -> None:
        remarks = self.remarks(self.write("distances.tile", DISTANCES))
        self.assert_all_in(remarks, "loads X 16 bytes at a time", "loads Y 16 bytes at a time")

    def test_a_loop_that_only_reads_a_tile_has_its_barrier_before_it(self) -> None:
        run = self.succeeds(self.write("filter.tile", FILTER), "--dump-ir", "barriers", "-o", "filter.cu")
        self.assertRegex(run.stdout + run.stderr, r"barrier[^\n]*\n[^\n]* for ")

    def assert_all_in(self, text: str, *phrases: str) -> None:
        for phrase in phrases:
            self.assertIn(phrase, text)

    def test_weights_are_decoded_in_the_left_operands_registers(self) -> None:
        choices = self.remarks(EXAMPLES / "gemm_w4.tile")
        self.assert_all_in(
            choices, "operands are swapped", "m64n16k16", "left operand from registers", "Zero comes by TMA"
        )

    def test_operands_that_are_changed_on_their_way_come_by_tma(self) -> None:
        program = LOWERING / "routes.tile"
        self.assertIn("X comes by TMA", self.remarks(program, "-k", "scaled_rows"))
        self.assert_all_in(self.remarks(program, "-k", "along_n", "-DT=i8"), "B comes by TMA", "turned in registers")

    def test_bytes_are_decoded_in_pairs_and_a_swapped_result_leaves_by_tma(self) -> None:
        words = (LOWERING / "routes.tile", "-k", "scaled_weights")
        self.assert_all_in(self.remarks(*words), "left operand from registers", "TMA store, 64x16")
        self.succeeds(*words, "-o", "weights.cu")
        self.assertIn("tl_fma_pair<TL_BF16>(", (self.folder / "weights.cu").read_text())

    def test_a_product_is_subtracted_in_place_and_an_update_keeps_tma_and_its_cluster(self) -> None:
        for kernel in ("downdate", "residual"):
            self.assert_all_in(self.remarks(LOWERING / "sums.tile", "-k", kernel), "run on", "multicast", "TMA store")

    def test_an_operands_row_totals_are_made_where_the_products_rows_lie(self) -> None:
        refusals = self.remarks(LOWERING / "sums.tile", "-k", "row_totals", kind="refusal")
        self.assertNotIn("change threads", refusals)

    def test_few_rows_become_the_columns_of_wgmma(self) -> None:
        self.assert_all_in(self.remarks(EXAMPLES / "gemm_split_k.tile", "-DBM=16"), "too few", "m64n16k16", "run on")

    def test_decoding_runs_under_the_last_steps_product_and_scales_come_by_tma(self) -> None:
        choices = self.remarks(EXAMPLES / "gemm_mx.tile", "-DBN=256")
        self.assert_all_in(choices, "SA comes with the 16 bytes", "SB comes by TMA", "run on")

    def test_a_product_is_issued_between_the_stores_that_decode_the_next(self) -> None:
        self.assertIn("issued in 4 steps, between the stores", self.remarks(EXAMPLES / "gemm_mx.tile", "-DBN=256"))

    def test_scales_come_through_the_ring_if_asked(self) -> None:
        fp8 = EXAMPLES / "gemm_fp8_blockscaled.tile"
        self.assertNotIn("SA comes by TMA", self.remarks(fp8))
        self.assertIn("SA comes by TMA", self.remarks(fp8, "--setting", "ringed=1"))

    def test_shared_operands_are_decoded_once_if_asked(self) -> None:
        self.assertNotIn("hoisted", self.remarks(EXAMPLES / "gemm_mx.tile"))
        choices = self.remarks(EXAMPLES / "gemm_mx.tile", "--setting", "hoisted=1")
        self.assert_all_in(choices, "left_operands comes by TMA", "right_operands comes by TMA", "multicast")
        for kernel, remark in {
            "stale": "not hoisted: it reads a shared tile that no one statement fills just before",
            "triangle": "not hoisted: the host cannot tell its loop's bounds",
        }.items():
            with self.subTest(kernel):
                words = (LOWERING / "hoisting.tile", "-k", kernel, "--setting", "hoisted=1")
                self.assertIn(remark, self.remarks(*words, kind="refusal"))

    def test_rows_with_a_short_step_come_by_tma(self) -> None:
        words = (LOWERING / "gathers.tile", "-k", "stepped_rows")
        self.assert_all_in(self.remarks(*words, "-DSTEP=3"), "A comes by TMA", "multicast")
        self.assertIn("A comes by cp.async", self.remarks(*words, "-DSTEP=9"))
        self.succeeds(*words, "-DSTEP=3", "-o", "k.cubin")
        self.assertRegex((self.folder / "k.cubin").read_bytes(), rb'"version":4.*"gaps":\[0,2\]')

    def test_a_later_grid_is_launched_early_unless_that_is_turned_off(self) -> None:
        early = "launched while the grid before it is still running"
        self.assertIn(early, self.remarks(EXAMPLES / "gemm_split_k.tile"))
        self.assertNotIn(early, self.remarks(EXAMPLES / "gemm_split_k.tile", "--setting", "serial=1"))

    def test_running_sums_are_joined_after_the_loop(self) -> None:
        self.assertIn("add their shares once", self.remarks(EXAMPLES / "attention.tile", "-DD=64"))

    def test_groups_take_turns_only_if_asked_and_with_vector_work(self) -> None:
        self.assertNotIn("take turns", self.remarks(EXAMPLES / "attention.tile", "-DD=64"))
        self.assertNotIn("take turns", self.remarks(EXAMPLES / "gemm.tile", "--setting", "turns=1"))
        self.assertIn(
            "3 groups of warps take turns",
            self.remarks(EXAMPLES / "attention.tile", "-DD=64", "--setting", "BM=192 turns=1"),
        )

    def test_a_product_is_persistent_banded_and_multicast(self) -> None:
        choices = self.remarks(EXAMPLES / "gemm.tile")
        self.assert_all_in(choices, "persistent", "in bands", "multicast", "TMA store", "4 stages", "run on")

    def test_the_same_schedule_serves_a_target_without_tma(self) -> None:
        choices = self.remarks(EXAMPLES / "gemm.tile", target="sm_80")
        self.assert_all_in(choices, "A comes by cp.async, 3 stages", "mma.sync m16n8k16", "ldmatrix")

    def test_causal_attention_is_rotated_sorted_and_skips_its_mask(self) -> None:
        choices = self.remarks(EXAMPLES / "attention.tile", "-DD=128", "-DCAUSAL=true")
        self.assert_all_in(choices, "rotated", "longest blocks", "skipped whenever", "left operand from registers")

    def test_loaded_addresses_and_conditions_keep_tma(self) -> None:
        choices = self.remarks(self.write("program.tile", ROUTED))
        self.assert_all_in(choices, "X comes by TMA", "W comes by TMA", "wgmma m64n128k16", "TMA store")

    def test_a_long_row_is_spread_over_a_cluster_unless_it_is_scanned(self) -> None:
        self.assertIn("cluster of 8, with 256 threads", self.remarks(EXAMPLES / "softmax.tile", "-DN=131072"))
        self.assertNotIn("cluster", self.remarks(EXAMPLES / "softmax.tile", "-DN=16384"))
        refusals = self.remarks(LOWERING / "spread.tile", "-k", "long_scan", "-DN=20000", kind="refusal")
        self.assertIn("more than a reduction's totals", refusals)

    def test_views_with_run_time_bounds_and_pages_keep_tma(self) -> None:
        self.assert_all_in(self.remarks(EXAMPLES / "gemm_grouped.tile"), "A comes by TMA", "TMA store")
        self.assertIn("K comes by TMA", self.remarks(LOWERING / "sequences.tile", "-k", "cache_prefix"))
        self.assertIn("K comes by TMA", self.remarks(LOWERING / "sequences.tile", "-k", "pages"))

    def test_a_producer_gathers_rows(self) -> None:
        choices = self.remarks(LOWERING / "gathers.tile", "-k", "gathered_product")
        self.assert_all_in(choices, "A comes by cp.async from four producer warps", "B comes by TMA")

    def test_gradients_are_summed_by_tma_in_sorted_blocks_that_are_launched_early(self) -> None:
        choices = self.remarks(EXAMPLES / "attention_backward.tile", "-DD=64", "-DCAUSAL=true")
        self.assert_all_in(choices, "TMA sum", "longest blocks", "while the grid before")

    def test_blocks_whose_window_slides_are_persistent(self) -> None:
        self.assertIn("persistent", self.remarks(EXAMPLES / "attention_window.tile", "-DD=64"))

    def test_a_large_tile_of_8_bit_floats_is_halved_and_an_axis_of_one_keeps_its_cluster(self) -> None:
        choices = self.remarks(LOWERING / "composed.tile", "-k", "halved")
        self.assert_all_in(choices, "summed in two halves of 128 columns", "m64n128k32", "multicast")

    def test_scales_that_were_widened_keep_their_fast_path(self) -> None:
        source = (EXAMPLES / "gemm_mx.tile").read_text().replace("(a, sa,", "(a, (f32)sa,")
        self.assertIn("(f32)sa", source)
        self.assertIn("e2m1 scaled and decoded to bf16 by", self.remarks(self.write("widened.tile", source)))

    def test_a_requirement_serves_only_values_that_no_earlier_grid_sees(self) -> None:
        program = LOWERING / "composed.tile"
        self.assert_all_in(self.remarks(program, "-k", "required_late"), "Repeated comes by TMA", "what they look up")
        self.assertIn("may start or end", self.remarks(program, "-k", "required_too_late", kind="refusal"))

    def test_a_mask_that_calls_a_function_is_skipped(self) -> None:
        self.assertIn("skipped whenever", self.remarks(LOWERING / "recurrences.tile", "-k", "banded"))

    def test_groups_that_share_an_operands_row_get_a_panel_each(self) -> None:
        choices = self.remarks(LOWERING / "recurrences.tile", "-k", "carried_state")
        self.assertIn("64-byte panels", choices)
        self.assertNotIn("mma.sync", choices)

    def test_a_loop_stores_by_tma_only_if_its_steps_lie_apart(self) -> None:
        self.assertIn("TMA store", self.remarks(LOWERING / "recurrences.tile", "-k", "stepped_stores"))
        refusals = self.remarks(LOWERING / "recurrences.tile", "-k", "stepped_stores", "-DSTEP=48", kind="refusal")
        self.assertIn("no TMA: it is in a loop", refusals)

    def test_a_parallel_loop_moves_sixteen_bytes_at_a_time(self) -> None:
        self.assert_all_in(self.remarks(self.write("program.tile", SCALED)), "loads X 16 bytes", "stores Y 16 bytes")

    def test_a_load_of_what_the_loop_writes_is_not_started_early(self) -> None:
        refusals = self.remarks(self.write("program.tile", RECURRENT), kind="refusal")
        self.assertIn("not overlapped: the grid may write what it reads", refusals)

    def test_unaligned_rows_say_why_they_are_slow(self) -> None:
        refusals = self.remarks(EXAMPLES / "gemm.tile", "M=8", "N=8", "K=33", kind="refusal")
        self.assert_all_in(refusals, "no TMA", "no wider access to A")


if __name__ == "__main__":
    main()
