"""usage: python -m tests.drop_in.models NAME...

Makes what the programs load, in the current folder. Where a package's trained weights are not on a
model hub, a small network with its interface and seeded random weights stands in.
"""

import shutil
import sys
import wave
from pathlib import Path

import numpy as np

from tests.drop_in.programs import SENTENCES, photo


def download(repository, name, path):
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, name), path)


def minilm(folder):
    for name in (
        "onnx/model.onnx",
        "config.json",
        "special_tokens_map.json",
        "tokenizer.json",
        "tokenizer_config.json",
    ):
        download("Xenova/all-MiniLM-L6-v2", name, folder / Path(name).name)


def voice(folder):
    for suffix in ".onnx", ".onnx.json":
        name = f"en/en_US/ljspeech/medium/en_US-ljspeech-medium{suffix}"
        download("rhasspy/piper-voices", name, folder / f"voice{suffix}")


def speech(_):
    """Sentences at 16 kHz, with pauses."""
    from piper import PiperVoice
    from scipy.signal import resample_poly

    make("voice")
    parts = []
    for chunk in PiperVoice.load("voice/voice.onnx").synthesize(" ".join(SENTENCES)):
        parts += [np.zeros(40000), resample_poly(chunk.audio_float_array, 16000, chunk.sample_rate)]
    with wave.open("speech.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.int16(np.concatenate(parts) * 20000).tobytes())


def yolo(folder):
    import torch
    from PIL import Image
    from ultralytics import YOLO

    from tests.drop_in.networks import settle

    torch.manual_seed(0)
    model = YOLO("yolo11n.yaml")
    pixels = np.float32(Image.open(photo()).resize((320, 320))).transpose(2, 0, 1) / 255
    settle(model.model, torch.from_numpy(pixels)[None])
    shutil.move(model.export(format="onnx", imgsz=320, simplify=False), folder / "yolo11n.onnx")


def faces(folder):
    from tests.drop_in import networks

    free = {2: "?", 3: "?"}  # As the real detectors have it.
    networks.export(networks.FaceDetector, (1, 3, 320, 320), folder / "detector.onnx", free)
    networks.export(networks.face_recogniser, (2, 3, 112, 112), folder / "recogniser.onnx")


def wake_word(folder):
    from tests.drop_in import networks

    free = {0: "batch", 1: "samples"}
    networks.export(networks.Spectrogram, (1, 1760), folder / "melspectrogram.onnx", free)
    path = folder / "embedding.onnx"
    networks.export(networks.SpeechEmbedding, (2, 76, 32, 1), path, name="input_1")
    networks.export(networks.word_classifier, (1, 16, 96), folder / "word.onnx", {})


def matting(folder):
    from tests.drop_in import networks

    networks.export(networks.Matting, (1, 3, 320, 320), folder / "model.onnx", {})


def make(name):
    folder = Path(name)
    if not (folder / "done").exists():
        folder.mkdir(exist_ok=True)
        globals()[name](folder)
        (folder / "done").touch()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        make(name)
