"""Runs libFuzzer on the readers of files. A finding is written to build/fuzz/TARGET/findings."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from tests.fuzz.seeds import MOST_BYTES, make_seeds

TARGETS = ("onnx", "graph_def", "saved_model", "tflite", "kiln", "npy")
ROOT = Path(__file__).parents[2]
SEEDS = ROOT / "build/fuzz/seeds"


def fuzz(target, seconds):
    """Whether it found nothing. The corpus grows from one call to the next."""
    corpus, findings = (SEEDS.parent / target / name for name in ("corpus", "findings"))
    shutil.copytree(SEEDS / target, corpus, dirs_exist_ok=True)
    findings.mkdir(exist_ok=True)
    limits = [f"-max_total_time={seconds}", f"-max_len={MOST_BYTES}", "-timeout=10"]
    command = [ROOT / f"build/asan/tests/fuzz/fuzz_{target}", corpus, *limits, "-rss_limit_mb=2048"]
    command.append("-mutate_depth=2")  # Few models open after more changes than that.
    quiet = ["-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]
    command.append(f"-artifact_prefix={findings}/")
    print(f"fuzzing {target} for {seconds} s", flush=True)
    return subprocess.run([*command, *quiet]).returncode == 0


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"default: {' '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=900, help="for each (default: 900)")
    args = parser.parse_args()
    if args.seconds < 1 or not set(args.targets) <= set(TARGETS):
        parser.error(f"give at least 1 second, and targets among {', '.join(TARGETS)}")
    if not all((SEEDS / target).is_dir() for target in TARGETS):
        make_seeds(SEEDS)
    failed = [target for target in args.targets or TARGETS if not fuzz(target, args.seconds)]
    print(f"findings in: {', '.join(failed)}" if failed else "no findings")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
