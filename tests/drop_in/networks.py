"""Small networks with the inputs and outputs that some packages expect."""

import torch
from torch import nn
from torch.nn import functional


def settle(network, example):
    """Gives batch norms the statistics of an example, without which all signal dies away."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        network.train()(example)
    network.eval()


def export(make, shape, path, free=None, name="input"):
    torch.manual_seed(0)
    network, example = make(), torch.randn(shape)
    settle(network, example)
    axes = {name: {0: "batch"} if free is None else free}
    torch.onnx.export(network, example, path, input_names=[name], dynamic_axes=axes, dynamo=False)


def block(inputs, outputs, stride=1):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.PReLU(outputs))


class FaceDetector(nn.Module):
    """As SCRFD: scores, then boxes, then key points, for two anchors at three strides."""

    def __init__(self):
        super().__init__()
        first = nn.Sequential(block(3, 16, 2), block(16, 32, 2), block(32, 32, 2))
        self.stages = nn.ModuleList([first, block(32, 32, 2), block(32, 32, 2)])
        self.head = nn.Conv2d(32, 2 * 15, 3, padding=1)

    def forward(self, x):
        levels = []
        for stage in self.stages:
            x = stage(x)
            rows = self.head(x).permute(0, 2, 3, 1).reshape(-1, 15)
            levels.append((rows[:, :1].sigmoid(), rows[:, 1:5].abs() + 3, rows[:, 5:] * 8))
        return tuple(level[part] for part in range(3) for level in levels)


def face_recogniser():
    stages = block(3, 32, 2), block(32, 64, 2), block(64, 64, 2), block(64, 64, 2)
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(64 * 7 * 7, 512))


class Spectrogram(nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = nn.Conv1d(1, 257, 512, 160)
        self.bands = nn.Parameter(torch.rand(257, 32))

    def forward(self, x):
        power = self.filters(x[:, None]).square().transpose(1, 2) @ self.bands
        return 10 * power.clamp(min=1e-10).log10()[:, None]


class SpeechEmbedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(block(1, 24, 2), block(24, 48, 2), nn.Conv2d(48, 96, (19, 8)))

    def forward(self, x):
        return self.layers(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def word_classifier():
    hidden = nn.Linear(16 * 96, 32), nn.LayerNorm(32), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(32, 1), nn.Sigmoid())


class Matting(nn.Module):
    """A U-Net of one level."""

    def __init__(self):
        super().__init__()
        self.down, self.middle, self.up = block(3, 32), block(32, 32), block(64, 32)
        self.head = nn.Conv2d(32, 1, 3, padding=1)

    def forward(self, x):
        fine = self.down(x)
        coarse = self.middle(functional.max_pool2d(fine, 2))
        coarse = functional.interpolate(coarse, fine.shape[2:], mode="bilinear")
        return self.head(self.up(torch.cat([fine, coarse], 1))).sigmoid()
