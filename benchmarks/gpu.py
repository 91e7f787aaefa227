"""All that needs a GPU, within ten minutes: the GPU tests, a short `aqt adapt`, and timings beside the peers.

A part that fails or runs out of time does not keep the others from running.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from aqt.data.benchmarks.download import datasets_root
from aqt.runtime.cores import usable_cores
from aqt.runtime.destinations import numbered_path
from aqt.runtime.gpu import has_usable_gpu, why_no_gpu
from benchmarks.gpu_bundle import BUNDLE, BUNDLED_DATA, BUNDLED_WEIGHTS

# The timings get whatever the first two parts leave.
TOTAL_SECONDS, TEST_SECONDS, ADAPT_SECONDS = 570, 180, 150
GPU_TESTS = ["tests/gpu", "tests/ops", "tests/parity", "tests/engine/test_device_path.py", "-k", "cuda or gpu"]


def run_part(title: str, arguments: list[str | Path], seconds: float) -> str:
    """Run Python with these arguments for at most `seconds`, and say how it ended."""
    print(f"\n==== {title}", flush=True)
    start = time.monotonic()
    with subprocess.Popen([sys.executable, "-u", *arguments], start_new_session=True) as process:
        try:
            outcome = "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "cut short"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # Its workers too, which would disturb the next part.
    return f"{title}: {outcome} after {time.monotonic() - start:.0f} s"


def adapt_arguments(data: Path, output: Path) -> list[str | Path]:
    """bdd-mini's day to night with the default detector or, from a bundle, which cannot hold that, the small one."""
    arguments: list[str | Path] = ["-m", "aqt", "adapt", "--output", output, "--steps", "200", "--no-baseline"]
    arguments += ["--target", data / "night_train"]
    arguments += ["--source", data / "annotations/day_train.json", "--source-images", data / "day_train"]
    arguments += ["--val", data / "annotations/night_val.json", "--val-images", data / "night_val"]
    if data == BUNDLED_DATA:
        arguments += ["--model", "small", "--weights", BUNDLED_WEIGHTS]
    return arguments


def main() -> None:
    deadline = time.monotonic() + TOTAL_SECONDS
    prepared = datasets_root() / "bdd-mini"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help=f"bdd-mini (default: {prepared}, or that in {BUNDLE})")
    parser.add_argument("--output", type=Path, metavar="DIR", help="for the run (default: output/gpu1 and so on)")
    parser.add_argument("--peer", metavar="MODULE", help="one more contender; benchmarks/workload.py has the interface")
    arguments = parser.parse_args()
    if not has_usable_gpu():
        sys.exit(f"{why_no_gpu() or 'PyTorch sees no GPU.'} For the CPU, run: python -m benchmarks.cpu")

    workers = str(min(usable_cores() // 2, 6))
    outcomes = [run_part("tests", ["-m", "pytest", "-q", "--tb=short", "-n", workers, *GPU_TESTS], TEST_SECONDS)]
    data = arguments.data or (prepared if prepared.is_dir() else BUNDLED_DATA)
    if data.is_dir():
        output = arguments.output or numbered_path(Path("output/gpu"))
        outcomes.append(run_part("aqt adapt", adapt_arguments(data, output), ADAPT_SECONDS))
    else:
        outcomes.append("aqt adapt: failed, for want of bdd-mini. Run datasets_prep/bdd_mini.py, or give --data.")
    peer = ["--peer", arguments.peer] if arguments.peer else []
    outcomes.append(run_part("timings", ["-m", "benchmarks.gpu_timings", *peer], deadline - time.monotonic()))
    print("", *outcomes, sep="\n")
    # The timings are meant to use up the time, and print their rows as they go.
    sys.exit(any(": passed" not in line and not line.startswith("timings: cut short") for line in outcomes))


if __name__ == "__main__":
    main()
