"""Runs the `tilec` named by the first argument, each test in an empty folder of its own."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
GEMM = EXAMPLES / "gemm.tile"
TILEC = Path(sys.argv[1]).resolve()
SKIPPED = 77  # the exit status that CTest counts as a skip

os.environ["TILEC_TUNING_DIR"] = ""  # what the user has tuned must not change a test
if "TILEC_CACHE_DIR" not in os.environ:  # run by hand, a test must not use the user's cache
    os.environ["TILEC_CACHE_MIB"] = "0"


def some_of(items: Sequence[str], turn: int, count: int) -> Sequence[str]:
    """As many as `count`, and others at each turn; or all, with TILEC_ALL_CASES=1."""
    return items if os.getenv("TILEC_ALL_CASES") else [items[(turn * count + i) % len(items)] for i in range(count)]


class CommandTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="tilec tést ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder / name

    def files(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}

    def start(self, *words: object, **options: object) -> subprocess.CompletedProcess[str]:
        if words[:1] == ("explain",):  # it runs nothing, and the bound on waits costs registers
            options.setdefault("env", os.environ | {"TILEC_BOUNDED_WAITS": "0"})
        command = [TILEC, *map(str, words)]
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, encoding="utf-8", errors="replace", timeout=300, **options
        )

    def succeeds(self, *words: object) -> subprocess.CompletedProcess[str]:
        run = self.start(*words)
        self.assertEqual(run.returncode, 0, run.stderr)
        return run

    def fails(self, status: int, message: str, *words: object, **options: object) -> None:
        """The command must also leave every file as it was."""
        before = self.files()
        run = self.start(*words, **options)
        self.assertEqual(run.returncode, status, run.stderr)
        self.assertIn(message, run.stderr)
        self.assertEqual(self.files(), before)

    def json(self, *words: object) -> dict[str, Any]:
        return json.loads(self.succeeds(*words, "--json").stdout)

    def need(self, *words: object) -> None:
        """Skips the test if this command finds a device or a toolchain missing, but for CUDA's on a GPU host."""
        target = str(words[words.index("-t") + 1]) if "-t" in words else "cuda"
        is_required = os.getenv("TILEC_REQUIRE_GPU") and target.startswith("cuda")
        error = json.loads(self.start(*words, "--json").stdout).get("error", {})
        if error.get("kind") == "unavailable" and not is_required:
            self.skipTest(error["message"])


def main() -> None:
    result = unittest.main(argv=[sys.argv[0], *sys.argv[2:]], exit=False).result
    sys.exit(1 if not result.wasSuccessful() else SKIPPED if len(result.skipped) == result.testsRun else 0)
