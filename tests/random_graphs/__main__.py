"""Checks a range of seeds, and writes out a small graph for each that fails."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from tests.random_graphs.generate import generate
from tests.random_graphs.judge import Verdict, judge
from tests.random_graphs.shrink import shrink


class Worker:
    """Judges in another process, so that a crash is a verdict like any other."""

    pool = None

    def judge(self, case):
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        try:
            return self.pool.submit(judge, case).result()
        except BrokenProcessPool:
            self.pool = None
            return Verdict("crash", "the process died")


def report(worker, case, fault, folder):
    small = shrink(case, lambda smaller: worker.judge(smaller).fault == fault)
    text = f"{fault}: {worker.judge(small).detail}\n{small.describe()}\n"
    small.write(folder)
    (folder / "fault.txt").write_text(text)
    print(f"{folder}: {text}", flush=True)


def summarise(verdicts):
    def share(field):
        total = sum(verdict.elements for verdict in verdicts.values())
        return sum(getattr(verdict, field) for verdict in verdicts.values()) / max(total, 1)

    failed = [seed for seed, verdict in verdicts.items() if verdict.fault]
    print(f"{len(verdicts) - len(failed)} of {len(verdicts)} graphs agree")
    print(f"failed: {failed}")
    print(f"elements that rounding moved by over 0.1%: {share('ill_conditioned'):.4%}")
    print(f"elements compared with ref alone: {share('unspecified'):.2%}")
    return bool(failed)


def main():
    parser = argparse.ArgumentParser(prog="./dev graphs", description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000, help="default: 1000")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument(
        "--out", type=Path, default=Path("build/graphs"), help="default: build/graphs"
    )
    args = parser.parse_args()
    if args.count < 1 or args.first < 0:
        parser.error("the count must be at least 1, and the first seed at least 0")
    os.environ["GRAPHKILN_CACHE_MIB"] = "0"  # These kernels would push the user's out.
    os.environ["GRAPHKILN_GUARD_PAGES"] = "1"

    worker, verdicts = Worker(), {}
    try:
        for seed in range(args.first, args.first + args.count):
            case = generate(seed)
            verdicts[seed] = worker.judge(case)
            if fault := verdicts[seed].fault:
                report(worker, case, fault, args.out / str(seed))
    except KeyboardInterrupt:
        print("interrupted")
    return summarise(verdicts)


if __name__ == "__main__":
    sys.exit(main())
