"""What ptxas makes of asynchronous products and atomics. No instruction may touch an accumulator, or write an operand,
while wgmma has it. PTX cannot say that, so the machine code is read, which needs cuobjdump and nvdisasm on the PATH."""

import re
import shutil
import subprocess
from pathlib import Path

from harness import EXAMPLES, GEMM, CommandTest, main

TRAPS = Path(__file__).resolve().parents[1] / "lowering" / "assembler.tile"
CLUSTERS = TRAPS.parents[1] / "conformance" / "programs" / "clusters.tile"
INSTRUCTION_BYTES = 16
MOST_GROUPS = 8

Group = tuple[frozenset[int], frozenset[int]]  # the registers of its sums, and of its operands
NO_GROUP: Group = (frozenset(), frozenset())


def registers(text: str, width: int = 1) -> set[int]:
    return {int(first) + i for first in re.findall(r"\bR(\d+)", text) for i in range(width)}


def early_uses(function: str) -> set[str]:
    """Follows every path, with the groups of products that are running on it. The last is still being issued."""
    code = {int(at, 16): text.strip() for at, text in re.findall(r"/\*([0-9a-f]{4,6})\*/\s+(.*?);", function)}
    early = set()
    paths: list[tuple[int, tuple[Group, ...]]] = [(0, (NO_GROUP,))]
    seen = set(paths)
    while paths:
        at, groups = paths.pop()
        guard, name, rest = re.fullmatch(r"(@\S+ +)?(\S+) *(.*)", code[at]).groups()
        first, *others = rest.split(", ")
        if product := re.search(r"GMMA\.64x(\d+)x", name):
            sums, operands = groups[-1]
            groups = (*groups[:-1], (sums | registers(first, int(product[1]) // 2), operands | registers(others[0], 4)))
            groups = (*groups, NO_GROUP)[-MOST_GROUPS:] if "gsb0" in rest else groups
        elif name == "WARPGROUP.DEPBAR.LE":
            groups = groups[-1 - int(others[0], 16) :]
        else:
            width = 4 if re.search(r"\.(128|4)\b", name) else 2 if re.search(r"\.(64|WIDE)\b", name) else 1
            written = set() if "[" in first else registers(first, width)
            if any((registers(rest) | written) & sums or written & operands for sums, operands in groups):
                early.add(code[at])
        places = [int(rest.split()[-1], 16)] if name.startswith("BRA") else []
        if guard or others or not name.startswith(("BRA", "EXIT", "RET", "BPT")):
            places.append(at + INSTRUCTION_BYTES)
        following = {(place, groups) for place in places} - seen
        seen |= following
        paths += following
    return early


class MachineCode(CommandTest):
    def disassemble(self, program: Path, *options: str, having: str = "GMMA") -> list[str]:
        if not shutil.which("cuobjdump") or not shutil.which("nvdisasm"):
            self.skipTest("there is no disassembler")
        self.need(program, *options, "-o", "kernel.cubin")
        command = ["cuobjdump", "-sass", str(self.folder / "kernel.cubin")]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        functions = [function for function in listing.split("Function : ") if having in function]
        self.assertTrue(functions)
        return functions

    def check_waits(self, program: Path, *options: str) -> None:
        for function in self.disassemble(program, *options):
            self.assertEqual(early_uses(function), set())
            self.assertTrue(early_uses(function.replace("WARPGROUP.DEPBAR.LE", "NOP")))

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
            self.assertNotRegex(function, r"ATOM\.E\.(ADD|MIN|MAX|OR|AND)\.S?64")


if __name__ == "__main__":
    main()
