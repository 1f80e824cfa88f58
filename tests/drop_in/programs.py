"""usage: programs.py NAME RESULTS.npz

A use of each package, as its users write it. Nothing here knows of graphkiln. A program loads its
models from the current folder, and gives the work to time, which gives the results by name.
"""

import importlib.resources
import sys
import time
import wave
from collections import namedtuple
from pathlib import Path

import numpy as np

Program = namedtuple("Program", "start models tolerance")
PROGRAMS = {}

SENTENCES = [
    "The kiln is hot.",
    "Fresh loaves come out at a quarter to eight, and they are gone by noon.",
    "A compiler turns a graph of operators into machine code for the processor at hand.",
]


def program(name, models=(), tolerance=None):
    return lambda start: PROGRAMS.setdefault(name, Program(start, models, tolerance))


def speech():
    with wave.open("speech.wav") as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16)


def photo():
    return str(importlib.resources.files("skimage") / "data/astronaut.png")


@program("fastembed", ["minilm"])
def _():
    from fastembed import TextEmbedding

    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path="minilm")
    return lambda: {"embeddings": list(model.embed(SENTENCES * 8))}


@program("sentence-transformers", ["minilm"])
def _():
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("minilm", backend="onnx", device="cpu")
    return lambda: {"embeddings": model.encode(SENTENCES * 8)}


@program("optimum", ["minilm"])
def _():
    """With I/O binding, which passes tensors by their addresses."""
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    model = ORTModelForFeatureExtraction.from_pretrained("minilm", use_io_binding=True)
    tokens = AutoTokenizer.from_pretrained("minilm")(SENTENCES, padding=True, return_tensors="pt")
    return lambda: {"states": model(**tokens).last_hidden_state.numpy()}


@program("magika")
def _():
    from magika import Magika

    model, files = Magika(), [__file__, photo(), Path(sys.executable).resolve()]

    def work():
        found = model.identify_paths(files)
        return {"labels": [str(x.output.label) for x in found], "scores": [x.score for x in found]}

    return work


@program("ultralytics", ["yolo"])
def _():
    from ultralytics import YOLO

    model = YOLO("yolo/yolo11n.onnx", task="detect")

    def work():
        boxes = model.predict(photo(), conf=1e-5, max_det=5, device="cpu", verbose=False)[0].boxes
        classes = boxes.cls.int().numpy()
        return {"boxes": boxes.xyxy.numpy(), "scores": boxes.conf.numpy(), "classes": classes}

    return work


@program("insightface", ["faces"])
def _():
    import cv2
    from insightface.app import FaceAnalysis

    app = FaceAnalysis("faces", providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
    app.prepare(ctx_id=-1, det_size=(320, 320))

    def work():
        faces = app.get(cv2.imread(photo()))[:3]
        return {key: [face[key] for face in faces] for key in ("bbox", "kps", "embedding")}

    return work


@program("openwakeword", ["wake_word", "speech"])
def _():
    from openwakeword import Model

    np.random.seed(0)  # noqa: NPY002 (it fills its first buffer with noise)
    model = Model(
        ["wake_word/word.onnx"],
        inference_framework="onnx",
        melspec_model_path="wake_word/melspectrogram.onnx",
        embedding_model_path="wake_word/embedding.onnx",
    )
    return lambda: {"scores": [scores["word"] for scores in model.predict_clip(speech())]}


@program("rapidocr")
def _():
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    picture = Image.new("RGB", (720, 120), "white")
    line = "Fresh loaves from the kiln at 7:45"
    ImageDraw.Draw(picture).text((30, 35), line, "black", ImageFont.load_default(40))
    # Given the models that it comes with, it has no cause to download any.
    folder = Path(importlib.resources.files("rapidocr") / "models")
    paths = {part: next(folder.glob(f"*_{part.lower()}_*.onnx")) for part in ("Det", "Cls", "Rec")}
    reader = RapidOCR(params={f"{part}.model_path": str(path) for part, path in paths.items()})

    def work():
        read = reader(picture)
        return {"texts": read.txts, "scores": read.scores, "boxes": read.boxes}

    return work


# It truncates its mask to bytes, so the least difference can change one by 1.
@program("rembg", ["matting"], tolerance=2 / 255)
def _():
    from PIL import Image
    from rembg import new_session, remove

    session = new_session("u2net_custom", model_path="matting/model.onnx")
    return lambda: {
        "mask": np.float32(remove(Image.open(photo()), session=session, only_mask=True))
    }


@program("piper-tts", ["voice"])
def _():
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load("voice/voice.onnx")
    no_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def work():
        chunks = voice.synthesize(" ".join(SENTENCES), no_noise)
        return {"sound": np.concatenate([chunk.audio_float_array for chunk in chunks])}

    return work


@program("silero-vad", ["speech"])
def _():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, sound = load_silero_vad(onnx=True), torch.from_numpy(speech() / np.float32(2**15))

    def work():
        spans = [[span["start"], span["end"]] for span in get_speech_timestamps(sound, model)]
        return {"spans": spans, "chances": model.audio_forward(sound, 16000).numpy()}

    return work


@program("faster-whisper", ["speech"])
def _():
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    sound = speech() / np.float32(2**15)

    def work():
        spans = [[span["start"], span["end"]] for span in get_speech_timestamps(sound)]
        return {"spans": spans, "chances": get_vad_model()(sound[: len(sound) // 512 * 512])}

    return work


def main(name, file):
    work = PROGRAMS[name].start()
    results = work()
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    np.savez(file, **results, seconds=min(times), engine=sys.modules["onnxruntime"].__name__)


if __name__ == "__main__":
    main(*sys.argv[1:])
