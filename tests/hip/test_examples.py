"""The examples become code objects for every AMD target, by both compilers, and are right in the simulator."""

from amd import ARCHITECTURES, AmdTest
from harness import EXAMPLES, main, some_of

# The sizes that compiling needs, and the rest of a small problem with ragged edges.
SIZES = {
    "attention": ("-DD=128", "B=1 H=2 G=1 S=20 L=150"),
    "embedding_backward": ("", "N=37 H=260 V=11"),
    "gemm": ("", "M=130 N=70 K=72"),
    "gemm_bias_relu": ("", "M=30 N=70 K=136"),
    "gemm_fp8_blockscaled": ("", "M=30 N=130 K=200"),
    "gemm_mx": ("", "M=30 N=70 K=160"),
    "gemm_split_k": ("", "M=30 N=70 K=200"),
    "softmax": ("-DN=4096", "M=3"),
}
ELF_MACHINE_AMDGPU = 224


class Examples(AmdTest):
    def check_machine_code(self, arch: str) -> None:
        (function,) = self.functions()
        is_cdna = arch.startswith("gfx9")
        self.assertTrue(function.matching(r"v_mfma_f32_\w+bf16" if is_cdna else r"v_wmma_f32_\w+bf16"))
        self.assertEqual(
            function.matching("(global|flat)_load"), {"global_load_dwordx4" if is_cdna else "global_load_b128"}
        )
        self.assertIn("ds_read_b128" if is_cdna else "ds_load_b128", function.instructions)
        self.assertEqual(function.matching("ds_(read|load)_[ui](8|16)|scratch_|buffer_(load|store)"), set())
        self.assertEqual((function.scratch_bytes, function.lanes), (0, 64 if is_cdna else 32))

    def compile_all(self, compiler: str, first_turn: int) -> None:
        for turn, arch in enumerate(ARCHITECTURES, first_turn):
            with self.subTest(arch):
                self.need_compiler(arch, compiler)
                for name in dict.fromkeys(["gemm", *some_of(list(SIZES), turn, 2)]):
                    with self.subTest(name):
                        self.compile(EXAMPLES / f"{name}.tile", arch, *SIZES[name][0].split(), compiler=compiler)
                        header = (self.folder / "code.hsaco").read_bytes()[:20]
                        self.assertEqual((header[:4], header[18]), (b"\x7fELF", ELF_MACHINE_AMDGPU))
                        if name in ("gemm", "attention"):
                            self.check_machine_code(arch)

    def check_all(self, target: str) -> None:
        for name, sizes in SIZES.items():
            with self.subTest(name, target=target):
                self.succeeds("check", EXAMPLES / f"{name}.tile", "-t", target, *" ".join(sizes).split())

    def test_by_hiprtc(self) -> None:
        self.compile_all("hiprtc", 1)

    def test_by_clang(self) -> None:
        self.compile_all("clang", 0)

    def test_in_the_simulator(self) -> None:
        for arch in ARCHITECTURES:
            self.check_all(f"sim:{arch}")

    def test_on_a_gpu(self) -> None:
        self.need_gpu()
        self.check_all("hip")

    def test_loads_are_overlapped_and_a_result_feeds_the_next_product_in_registers(self) -> None:
        for arch in ARCHITECTURES:
            with self.subTest(arch):
                (kernel,) = self.json("explain", EXAMPLES / "attention.tile", "-DD=128", "-t", f"sim:{arch}")["kernels"]
                remarks = "\n".join(remark["message"] for remark in kernel["remarks"])
                for wanted in ("K is loaded one step", "V is loaded one step", "operand from registers", "swizzled"):
                    self.assertIn(wanted, remarks)
                self.assertNotIn("change threads", remarks)


if __name__ == "__main__":
    main()
