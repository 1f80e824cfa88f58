"""Checks a range of seeds, and writes out a small graph for each that fails."""

import argparse
import multiprocessing
import os
import queue
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from tests.random_graphs.generate import generate
from tests.random_graphs.judge import MAX_UNJUDGED, Verdict, judge, judge_seed, share
from tests.random_graphs.shrink import shrink


class Worker:
    """Works in another process, so that a crash is a verdict like any other."""

    pool = None

    def call(self, function, argument):
        self.pool = self.pool or ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
        )
        try:
            return self.pool.submit(function, argument).result()
        except BrokenProcessPool:
            self.pool = None
            return Verdict("crash", "the process died")


def report(worker, case, fault, folder):
    small = shrink(case, lambda smaller: worker.call(judge, smaller).fault == fault)
    text = f"{fault}: {worker.call(judge, small).detail}\n{small.describe()}\n"
    small.write(folder)
    (folder / "fault.txt").write_text(text)
    print(f"{folder}: {text}", flush=True)


def check(seeds, jobs, folder):
    """The verdict on each seed, up to a Ctrl-C."""
    workers, verdicts = queue.SimpleQueue(), {}
    for _ in range(jobs):
        workers.put(Worker())

    def check_one(seed):
        worker = workers.get()
        try:
            verdicts[seed] = worker.call(judge_seed, seed)
            if fault := verdicts[seed].fault:
                report(worker, generate(seed), fault, folder / str(seed))
        finally:
            workers.put(worker)

    with ThreadPoolExecutor(jobs) as threads:
        try:
            list(threads.map(check_one, seeds))
        except KeyboardInterrupt:
            print("interrupted")
            threads.shutdown(cancel_futures=True)
    return verdicts


def summarise(verdicts):
    failed = sorted(seed for seed, verdict in verdicts.items() if verdict.fault)
    unjudged = share(verdicts.values(), "unjudged")
    print(f"{len(verdicts) - len(failed)} of {len(verdicts)} graphs agree")
    print(f"failed: {failed}")
    print(f"elements not judged: {unjudged:.4%} (at most {MAX_UNJUDGED:.1%} may be)")
    print(f"elements compared with ref alone: {share(verdicts.values(), 'unspecified'):.2%}")
    return bool(failed) or unjudged > MAX_UNJUDGED


def main():
    parser = argparse.ArgumentParser(prog="./dev graphs", description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000, help="default: 1000")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument(
        "--out", type=Path, default=Path("build/graphs"), help="default: build/graphs"
    )
    parser.add_argument(
        "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: one for each core"
    )
    args = parser.parse_args()
    if args.count < 1 or args.jobs < 1 or args.first < 0:
        parser.error("the count and the jobs must be at least 1, and the first seed at least 0")
    os.environ["GRAPHKILN_CACHE_MIB"] = "0"  # These kernels would push the user's out.
    os.environ["GRAPHKILN_GUARD_PAGES"] = "1"
    return summarise(check(range(args.first, args.first + args.count), args.jobs, args.out))


if __name__ == "__main__":
    sys.exit(main())
