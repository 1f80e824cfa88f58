"""Builds a kernel's CUDA source for the host: compile.py SOURCE ARCHITECTURE LIBRARY FOLDER.

It prints the path of the result, which it keeps in FOLDER for the next time.
"""

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
COMPILER = [
    *("clang++-19", "-std=c++20", "-O0", "-w", "-Wno-c++11-narrowing", "-fPIC"),
    *("-ffp-contract=off", "-fsanitize=alignment", "-fsanitize-trap=alignment"),
]
TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|.', re.DOTALL)


def sections_of(source, start):
    """Of the asm statement whose bracket opens before `start`; and where that ends."""
    sections, depth = [""], 1
    for token in TOKEN.finditer(source, start):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0:
            return sections, token.end()
        if token[0] == ":" and depth == 1:
            sections.append("")
        else:
            sections[-1] += token[0]
    raise SyntaxError("an asm statement does not end")


def without_asm(source):
    pieces, done = [], 0
    for found in re.finditer(r"\basm( volatile)?\(", source):
        (text, *lists), end = sections_of(source, found.end())
        operands = [re.sub(r'"[=+]?[a-z]"\(', "operand(", x) for x in lists[:2] if "(" in x]
        call = f"({{ static int decoded; ptx(&decoded, {', '.join([text, *operands])}); }})"
        pieces += [source[done : found.start()], call]
        done = end
    return "".join([*pieces, source[done:]])


def for_host(source):
    cluster = re.search(r"__cluster_dims__\((\d+)", source)
    memory = "uint4* const memory = (uint4*)shared_memory;"
    return f"""{re.sub(r"extern __shared__ .*;", memory, without_asm(source))}
        extern "C" {{
        void entry(const unsigned long* words) {{ call_kernel(run, words); }}
        int parameter_count = count_parameters(run), cluster = {cluster[1] if cluster else 0};
        }}"""


def built(folder, arguments, text):
    """What the compiler makes of `text`. Several processes may ask for it at once."""
    headers = [path.read_text() for path in sorted(HERE.glob("*.h"))]
    path = folder / hashlib.sha256(repr([headers, arguments, text]).encode()).hexdigest()
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        if subprocess.run([*COMPILER, *arguments, "-o", draft], input=text, text=True).returncode:
            sys.exit(1)
        draft.rename(path)
    return path


def main(source, architecture, library, folder):
    Path(folder).mkdir(exist_ok=True)
    header = ["-xc++-header", "-Xclang", "-fno-pch-timestamp", HERE / "kernel.h"]
    arguments = ["-shared", "-fuse-ld=lld", "-nostdlib++", library]
    arguments += ["-include-pch", built(Path(folder), header, "")]
    arguments += [f"-D__CUDA_ARCH__={architecture}0", "-xc++", "-"]
    print(built(Path(folder), arguments, for_host(Path(source).read_text())), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
