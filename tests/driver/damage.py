"""Tries damaged files in another process, which may take 2 GB, and 10 s for each.

Run as a script, this is that process: it reads a job, and prints the outcome of each content.
"""

import dataclasses
import json
import math
import pickle
import random
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np

import graphkiln

MOST_BYTES = 2 << 30
MOST_SECONDS = 10
RUN_SECONDS = 3  # A changed bound can make a loop endless.
LIMITS = {"threads": 1, "memory_limit": MOST_BYTES // 8}
MOST_INPUT_ELEMENTS = 1 << 20
PROGRAM = Path(graphkiln.__file__).parent / "bin" / "graphkiln"


def truncations(sound):
    return {f"cut to {size} bytes": sound[:size] for size in range(len(sound))}


def mutations(sound, count):
    """Most keep the framing whole, since only those get past the decoder."""
    draw = random.Random(0)
    changed = {}
    while len(changed) < count:
        data, places = bytearray(sound), draw.sample(range(len(sound)), draw.choice([1, 1, 1, 2]))
        for place in places:
            old = sound[place]
            near = [old ^ 1 << draw.randrange(8), old + 1, old - 1, draw.randrange(8)]
            data[place] = draw.choice([*near, 0, 127, 255, draw.randrange(256)]) % 256
        if data != sound:
            changed[", ".join(f"byte {p} = {data[p]}" for p in places)] = bytes(data)
    return changed


def input_for(port):
    sizes = [size if isinstance(size, int) else 2 for size in port.shape or ()]
    if math.prod(max(size, 1) for size in sizes) > MOST_INPUT_ELEMENTS:
        sizes = []  # which the model has to refuse
    if port.dtype == np.dtype(object):
        return np.full(sizes, "a b,c", object)
    return np.ones(sizes, port.dtype or np.float32)


def run(model):
    model.run({port.name: input_for(port) for port in model.inputs}, timeout=RUN_SECONDS)


def use_source(path):
    run(graphkiln.compile(path, **LIMITS))


def use_saved(path):
    run(graphkiln.load(path, target="cpu", **LIMITS))


def use_input(path):
    """Gives it to the model that lies beside it."""
    command = [PROGRAM, "run", "--ref", path.with_name("model.onnx"), "-i", path]
    done = subprocess.run(command, capture_output=True, timeout=MOST_SECONDS - 1)
    if done.returncode == 1:
        raise graphkiln.Error(done.stderr.decode(errors="replace"))
    done.check_returncode()


USES = {"source": use_source, "saved": use_saved, "input": use_input}


@dataclasses.dataclass
class Sample:
    use: str  # a key of USES
    path: Path  # what is opened
    file: Path  # what is damaged

    def outcomes(self, contents):
        """For each of `contents`: "result", "error: ..." or "fault: ..."."""
        sound, found = self.file.read_bytes(), []
        while len(found) < len(contents):
            job = pickle.dumps((self.use, self.path, self.file, contents[len(found) :]))
            done = subprocess.run([sys.executable, __file__], input=job, stdout=subprocess.PIPE)
            found += map(json.loads, done.stdout.splitlines())
            if done.returncode != 0:
                assert done.returncode < 0, "the worker itself failed"
                found.append(f"fault: {signal.Signals(-done.returncode).name}")
        self.file.write_bytes(sound)
        return found


def outcome(use, path):
    signal.alarm(MOST_SECONDS)
    try:
        use(path)
    except graphkiln.Error as error:
        is_clear = not any(sign in str(error) for sign in ["internal error", "std::"])
        return f"{'error' if is_clear else 'fault'}: {error}"
    except Exception as error:
        return f"fault: {error!r}"
    finally:
        signal.alarm(0)
    return "result"


def main():
    use, path, file, contents = pickle.load(sys.stdin.buffer)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for content in contents:
        file.unlink()  # Overwriting would make ext4 wait for the disk.
        file.write_bytes(content)
        print(json.dumps(outcome(USES[use], path)), flush=True)


if __name__ == "__main__":
    main()
