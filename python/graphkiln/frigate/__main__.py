"""Serve object detection to Frigate's `zmq` detector, with the models that Frigate uploads."""

import argparse
import logging
import signal
import sys

import graphkiln
from graphkiln.frigate._deadline import DEFAULT_MS
from graphkiln.frigate._models import Models
from graphkiln.frigate._protocol import Protocol

COMPILE_OPTIONS = ("target", "device", "precision", "threads")


def positive(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1_000_000:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1 to 1000000")
    return int(text)


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m graphkiln.frigate", description=__doc__)
    add = parser.add_argument
    add("--endpoint", default="ipc:///tmp/cache/zmq_detector", help="default: %(default)s")
    add("--target", help="cpu (the default), gpu, cuda or opencl")
    add("--device", type=int, help="a number from `graphkiln devices` (default: the best)")
    add("--precision", help="f32 (the default), or permission to compute in f16 or bf16")
    add("--threads", type=int, help="default: all that the process may use")
    add("--max-models", type=positive, default=4, help="kept compiled (default: %(default)s)")
    add("--max-upload-mb", type=positive, default=512, help="in MiB (default: %(default)s)")
    add(
        "--request-timeout-ms",
        type=positive,
        default=DEFAULT_MS,
        help="as set in Frigate; slower runs are logged (default: %(default)s)",
    )
    return parser.parse_args(arguments)


def main(arguments: list[str]) -> None:
    flags = parse(arguments)
    try:
        import zmq
    except ImportError:
        sys.exit("error: the server needs pyzmq; run pip install 'graphkiln[frigate]'")
    from graphkiln.frigate._server import serve

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = {name: value for name in COMPILE_OPTIONS if (value := vars(flags)[name]) is not None}
    try:
        models = Models(options, flags.max_models, flags.request_timeout_ms)
        serve(flags.endpoint, Protocol(models, flags.max_upload_mb * 2**20))
    except graphkiln.Error as error:
        sys.exit(f"error: {str(error).removeprefix('<bytes>: ')}")
    except (OSError, zmq.ZMQError) as error:
        sys.exit(f"error: cannot listen on {flags.endpoint}: {error}")
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main(sys.argv[1:])
