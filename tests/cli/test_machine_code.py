"""What ptxas makes of asynchronous products and atomics. No instruction may touch an accumulator, or write an operand,
while wgmma has it. PTX cannot say that, so the machine code is read, which needs nvdisasm."""

from pathlib import Path

import sass
from harness import EXAMPLES, GEMM, CommandTest, main

TRAPS = Path(__file__).resolve().parents[1] / "lowering" / "assembler.tile"
CLUSTERS = TRAPS.parents[1] / "conformance" / "programs" / "clusters.tile"


class MachineCode(CommandTest):
    def disassemble(self, program: Path, *options: str, having: str = "GMMA") -> list[sass.Function]:
        if not sass.NVDISASM:
            self.skipTest("there is no disassembler")
        self.need(program, *options, "-o", "kernel.cubin")
        functions = sass.disassemble(self.folder / "kernel.cubin")
        functions = [function for function in functions if any(having in each.name for each in function.code)]
        self.assertTrue(functions)
        return functions

    def check_waits(self, program: Path, *options: str) -> None:
        for function in self.disassemble(program, *options):
            self.assertEqual(list(sass.hazards(function)), [])
            for instruction in function.code:
                instruction.name = instruction.name.replace("WARPGROUP.DEPBAR.LE", "NOP")
            self.assertTrue(list(sass.hazards(function)))

    def test_a_result_stored_by_lanes_is_converted_after_its_wait(self) -> None:
        misaligned = GEMM.read_text().replace("C[m * BM +: BM, n * BN", "C[m * BM +: BM, 1 + n * BN")
        self.assertIn("1 + n", misaligned)
        self.check_waits(self.write("misaligned.tile", misaligned))

    def test_operands_in_registers_outlast_their_products(self) -> None:
        self.check_waits(EXAMPLES / "gemm_w4.tile")
        self.check_waits(TRAPS, "-k", "renewed_operand")

    def test_making_the_next_steps_operand_serialises_nothing(self) -> None:
        for masks in "false", "true":
            words = ("explain", TRAPS, "-k", "renewed_operand", f"-DMASKS={masks}", "-t", "cuda:sm_90a")
            self.need(*words)
            (kernel,) = self.json(*words)["kernels"]
            self.assertIn("rotated", " ".join(remark["message"] for remark in kernel["remarks"]))
            self.assertIn("registers", kernel["toolchain_log"])
            self.assertNotIn("serialized", kernel["toolchain_log"])

    def test_no_atomic_on_a_neighbour_falls_back_to_a_plain_store(self) -> None:
        for function in self.disassemble(CLUSTERS, "-k", "contend", having="ATOM.E.CAS.64"):
            self.assertNotRegex(" ".join(each.name for each in function.code), r"ATOM\.E\.(ADD|MIN|MAX|OR|AND)\.S?64")


if __name__ == "__main__":
    main()
