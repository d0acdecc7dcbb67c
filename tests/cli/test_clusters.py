"""Declared clusters: where their blocks meet, what they become, and the mistakes that are caught."""

import re

import numpy as np
from harness import EXAMPLES, CommandTest, main

SPLIT_K = EXAMPLES / "clusters" / "gemm_split_k.tile"
ROW_SUMS = """
const BLOCKS = 2;
[[engine]]
kernel twice(const f16 X[M, BLOCKS, 8], out f32 Y[M, BLOCKS, 8]) {
    global f32 once[M, BLOCKS, 8];
    grid (m : M) cluster (s : BLOCKS) once[m, s] = cluster_sum(X[m, s]);
    grid (m : M) cluster (s : BLOCKS) Y[m, s] = cluster_sum(once[M - 1 - m, s]) + s;
}
"""


class Clusters(CommandTest):
    def program(self, body: str) -> str:
        head = "kernel k(f32 X[4, 8], int n = 3) { grid (b : 1) cluster (s : 4) {\nshared f32 t[4, 8] = 0;\n"
        return self.write("k.tile", head + body + "\n} }").name

    def test_blocks_meet_only_where_they_must(self) -> None:
        meetings = {
            "X[s] = t[0];": 0,
            "X[s] = peer(t, s + 1)[0];": 2,
            "for (r : n) X[s] += peer(t, r)[0];": 2,
            "for (r : 4) peer(t, r)[s] = X[s]; X[s] = t[0];": 2,
            "for (r : n) atomic_add(peer(t, r), 1); X[s] = t[0];": 2,
            "if (s > 0) t[0] = peer(t, s - 1)[3];": 2,
            "t[0] = peer(t, s - 1)[0]; X[s] = t[0];": 2,
            "for (r : n) t[0] += peer(t, s - 1)[0];": 3,
        }
        for body, count in meetings.items():
            with self.subTest(body):
                self.succeeds(self.program(body), "-o", "k.tir")
                text = (self.folder / "k.tir").read_text()
                self.assertEqual(len(re.findall(r"^ *meet\b", text, re.M)), count)
                self.assertTrue(text.startswith(f"tile_ir {3 if count else 1}\n"))
                self.succeeds("run", "k.tir", "-t", "interp")

    def test_the_interpreter_reports_races_within_a_step(self) -> None:
        races = {
            "peer(t, 0)[0] = s;": "race: block [0, 1] writes an element of 't' that block [0, 0] writes",
            "parallel (i : 8) t[0, i] = peer(t, 3 - s)[0, i];": "an element of 't' that block [0, 1]",
            "X[s] = 1; X[s] = cluster_sum(1); t[0] = X[3 - s];": "an element of 'X' that block",
            "shared f32 u[8]; if (s > 0) u = 1; X[s] = peer(u, 0);": "of 'u' is read while it is unset",
        }
        for body, message in races.items():
            with self.subTest(body):
                self.fails(1, message, "run", self.program(body), "-t", "interp")

    def test_ir_whose_meetings_are_wrong_is_reported(self) -> None:
        self.succeeds(self.program("t[0] = s; X[s] = peer(t, 3 - s)[0]; t[0] = 1;"), "-o", "k.tir")
        text = (self.folder / "k.tir").read_text()
        damages = {
            "race: block": "//".join(text.rsplit("meet", 1)),
            "the cluster has no such block": re.sub(r"arith and (\S+), \S+", r"arith or \1, \1", text).replace(
                "constant 3 :", "constant 9 :"
            ),
            "as many on its last axis": text.replace("members=4", "members=2"),
        }
        for message, damaged in damages.items():
            self.fails(1, message, "run", self.write("bad.tir", damaged), "-t", "interp")

    def test_the_heads_that_do_not_parse(self) -> None:
        self.fails(1, "follows only the head of a 'grid'", "run", self.program("for (i : 2) cluster (r : 2) {}"))
        self.fails(
            1, "has one axis", "run", self.write("k.tile", "kernel k() { grid (b : 1) cluster (s : 2, r : 2) {} }")
        )

    def test_cluster_is_still_an_ordinary_name(self) -> None:
        text = "void cluster(view x) { x = 1; } kernel k(out i32 X[4]) { grid (b : 4) cluster(X[b]); }"
        self.succeeds("run", self.write("k.tile", text), "-t", "interp")

    def test_where_clusters_cannot_be_had_one_block_takes_turns(self) -> None:
        program = self.write("twice.tile", ROW_SUMS)
        for blocks, reason in [(2, "an engine has no clusters"), (16, "a cluster of sm_90a has at most 8")]:
            words = (program, "M=3", f"-DBLOCKS={blocks}", "-t", "sim:sm_90a")
            self.assertIn(f"cluster's {blocks}, in turns: {reason}", self.succeeds("explain", *words).stdout)
        self.succeeds("check", *words)

    def test_both_products_of_4_bit_weights_give_the_same_answer(self) -> None:
        sizes = ("M=5", "N=136", "K=640")
        self.succeeds("run", EXAMPLES / "gemm_w4.tile", *sizes, "-DT=f32", "-t", "interp", "C=plain.npy")
        program = EXAMPLES / "clusters" / "gemm_w4.tile"
        self.succeeds("run", program, *sizes, "-DT=f32", "-t", "interp", "C=split.npy")
        np.testing.assert_allclose(np.load(self.folder / "split.npy"), np.load(self.folder / "plain.npy"), atol=1e-3)
        self.succeeds("check", program, *sizes, "-t", "sim:sm_90a")

    def test_repacked_weights_give_the_same_answer_from_wide_loads(self) -> None:
        program, sizes = EXAMPLES / "clusters" / "gemm_w4.tile", ("M=5", "N=136", "K=640")
        np.save(self.folder / "w.npy", np.random.default_rng(0).integers(0, 16, (136, 640), np.uint8))
        self.succeeds("run", program.with_name("repack_w4.tile"), "W=w.npy", "Repacked=r.npy", "-t", "interp")
        self.succeeds("run", program, *sizes, "-t", "interp", "W=w.npy", "C=plain.npy")
        self.succeeds("run", program, *sizes, "-t", "interp", "-DREPACKED=true", "W=r.npy", "C=repacked.npy")
        np.testing.assert_array_equal(np.load(self.folder / "repacked.npy"), np.load(self.folder / "plain.npy"))
        self.succeeds("check", program, *sizes, "-DREPACKED=true", "-t", "sim:sm_90a")
        remarks = self.succeeds("explain", program, "-DREPACKED=true", "-t", "sim:sm_90a").stdout
        self.assertIn("loads w 16 bytes at a time", remarks)
        self.assertIn("left operand from registers", remarks)
        self.assertNotIn("change threads", remarks)

    def test_the_split_product_keeps_its_pipeline_and_needs_no_workspace(self) -> None:
        self.need(EXAMPLES / "embedding_backward.tile", "-o", "probe.ptx")
        (kernel,) = self.json("explain", SPLIT_K, "-t", "cuda:sm_90a")["kernels"]
        choices = " ".join(remark["message"] for remark in kernel["remarks"] if remark["kind"] == "choice")
        for choice in ("clusters of 4", "wgmma", "TMA from a producer warp, 8 stages", "cluster_sum 16 bytes"):
            self.assertIn(choice, choices)
        self.assertNotIn("serialized", kernel["toolchain_log"])
        (function,) = kernel["functions"]
        self.assertEqual((function["spill_store_bytes"], function["stack_bytes"]), (0, 0))


if __name__ == "__main__":
    main()
