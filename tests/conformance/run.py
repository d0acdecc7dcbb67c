#!/usr/bin/env python3
"""Runs conformance cases through the command line and compares them with NumPy.

    run.py TILEC [-t TARGET] [--jobs N] [--cases FILE] [NAME_PART ...]

A cases file defines `cases()`, which yields `Case` objects. Needs NumPy alone.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from case import Case

SKIPPED = 77  # the exit status that CTest counts as a skip
# These use f64.
REFUSED_BY_METAL = {
    "casts/to_floats_ties_in_f64",
    "products/single_f64",
    "fine_points/result_types",
    "clusters/contend",
}


def difference(got: np.ndarray, expected: np.ndarray, tolerance: float) -> str | None:
    if got.shape != expected.shape:
        return f"shape {got.shape}, expected {expected.shape}"
    good = got == expected
    if expected.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            got, expected = got.astype(np.float64), expected.astype(np.float64)
            finite = np.isfinite(expected)
            typical = np.hypot.reduce(expected[finite], initial=0) / np.sqrt(max(finite.sum(), 1))
            close = np.abs(got - expected) <= tolerance * (np.abs(expected) + typical)
        good = good | (finite & close) | (np.isnan(got) & np.isnan(expected))
    if np.all(good):
        return None
    at = tuple(int(i) for i in np.argwhere(~good)[0])
    return f"{np.sum(~good)} of {good.size} wrong; at {at}: {got[at]}, expected {expected[at]}"


def failure(case: Case, tilec: str, target: str, folder: Path) -> str | None:
    command = [tilec, "run", str(case.program), "-t", target, *(["-k", case.kernel] if case.kernel else [])]
    for name, value in case.defines.items():
        command += ["-D", f"{name}={str(value).lower() if isinstance(value, bool) else value}"]
    for name, value in case.inputs.items():
        if isinstance(value, np.ndarray):
            np.save(folder / f"in-{name}.npy", value)
            value = folder / f"in-{name}.npy"
        command.append(f"{name}={value}")
    for name in case.outputs:
        command += [*(["--save"] if name in case.inputs else []), f"{name}={folder / name}.npy"]
    try:
        run = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=180)
    except subprocess.TimeoutExpired:
        return "no result in 180 s"
    if case.error is not None:
        reported = run.returncode == 1 and case.error in run.stderr
        return None if reported else f"exit {run.returncode}, expected 1 with {case.error!r}: {run.stderr[:200]}"
    if run.returncode != 0:
        return f"exit {run.returncode}: {run.stderr[:300]}"
    for name, expected in case.outputs.items():
        if not (folder / f"{name}.npy").exists():
            return f"{name} was not saved"
        if problem := difference(np.load(folder / f"{name}.npy"), expected, case.tolerance):
            return f"{name}: {problem}"
    return None


def why_unavailable(tilec: str, target: str) -> str | None:
    """tilec's own word on why this machine cannot run the target. Any other failure is left to the cases."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "probe.tile")
        program.write_text("kernel probe(out i32 Y[1]) { grid (i : 1) Y[i] = 1; }")
        run = subprocess.run([tilec, "run", program, "-t", target, "--json"], capture_output=True, timeout=180)
    error = json.loads(run.stdout).get("error", {}) if run.returncode == 1 and run.stdout else {}
    return error["message"] if error.get("kind") == "unavailable" else None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tilec")
    parser.add_argument("names", nargs="*")
    parser.add_argument("-t", "--target", default="interp")
    parser.add_argument("-j", "--jobs", type=int, default=min(os.cpu_count() or 1, 16), help="cases to run at once")
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_name("cases.py"))
    parser.add_argument("--optional", action="store_true", help=f"exit {SKIPPED} if the target cannot run here")
    return parser.parse_intermixed_args()


def main() -> int:
    if "TILEC_CACHE_DIR" not in os.environ:  # run by hand, it must not use the user's cache
        os.environ["TILEC_CACHE_MIB"] = "0"
    args = parse_arguments()
    if reason := why_unavailable(args.tilec, args.target):
        print(f"{args.target} cannot run here: {reason.strip()}")
        return (
            SKIPPED if args.optional and not (args.target.startswith("cuda") and os.getenv("TILEC_REQUIRE_GPU")) else 1
        )
    cases: list[Case] = list(runpy.run_path(str(args.cases), {"Case": Case})["cases"]())
    wanted = [case for case in cases if not args.names or any(part in case.name for part in args.names)]
    refused = REFUSED_BY_METAL if args.target in ("metal", "sim:metal") else set()
    runnable = [c for c in wanted if c.name not in refused and (args.target == "interp" or not c.only_interp)]

    def passes(case: Case) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            problem = failure(case, args.tilec, args.target, Path(folder))
        if problem:
            print(f"FAIL {case.name}: {problem.strip()}\n", end="", flush=True)
        return not problem

    with ThreadPoolExecutor(args.jobs) as pool:
        passed = sum(pool.map(passes, runnable))
    print(f"{passed} passed, {len(runnable) - passed} failed, {len(wanted) - len(runnable)} skipped")
    return int(passed < len(runnable) or passed == 0)


if __name__ == "__main__":
    sys.exit(main())
