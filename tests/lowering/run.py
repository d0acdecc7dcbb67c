#!/usr/bin/env python3
"""Runs `tilec check` on each kernel of this folder, once for each `// check: ARGUMENTS` line before it."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SKIPPED = 77  # the exit status that CTest counts as a skip


def checks(program: Path) -> Iterator[list[str]]:
    waiting: list[str] = []
    for line in program.read_text().splitlines():
        if line.startswith("// check:"):
            waiting.append(line.removeprefix("// check:"))
        elif kernel := re.match(r"kernel (\w+)", line):
            yield from (["-k", kernel[1], *arguments.split()] for arguments in waiting)
            waiting = []


def check(tilec: str, target: str, program: Path, arguments: list[str]) -> tuple[str, str]:
    """The kind of failure, empty if there is none, and its message."""
    command = [tilec, "check", str(program), "-t", target, "--json", *arguments]
    environment = os.environ | {"TILEC_VERIFY": "1"}
    try:
        run = subprocess.run(command, capture_output=True, text=True, timeout=60, env=environment)
    except subprocess.TimeoutExpired:
        return "hang", "no result in 60 s"
    if run.returncode == 0:
        return "", ""
    error = json.loads(run.stdout)["error"] if run.stdout.startswith("{") else {}
    return error.get("kind", "crash"), error.get("message", f"exit {run.returncode}: {run.stderr}")


def main() -> int:
    if "TILEC_CACHE_DIR" not in os.environ:  # run by hand, it must not use the user's cache
        os.environ["TILEC_CACHE_MIB"] = "0"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tilec")
    parser.add_argument("names", nargs="*", help="parts of the names to run; all by default")
    parser.add_argument("-t", "--target", required=True)
    parser.add_argument("-j", "--jobs", type=int, default=max(1, min(os.cpu_count() or 1, 16) // 2))
    args = parser.parse_intermixed_args()
    cases = {
        f"{program.stem}/{' '.join(arguments[1:])}": (program, arguments)
        for program in sorted(Path(__file__).parent.glob("*.tile"))
        for arguments in checks(program)
    }
    names = [name for name in cases if not args.names or any(part in name for part in args.names)]
    passed = failed = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        outcomes = pool.map(lambda name: check(args.tilec, args.target, *cases[name]), names)
        for name, (kind, message) in zip(names, outcomes, strict=True):
            if kind == "unavailable" and not os.getenv("TILEC_REQUIRE_GPU"):
                print(f"{args.target} cannot run here: {message}")
                pool.shutdown(cancel_futures=True)
                return SKIPPED
            if kind:
                print(f"FAIL {name}: {kind}: {message.strip()[:400]}", flush=True)
            passed, failed = passed + (not kind), failed + bool(kind)
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main())
