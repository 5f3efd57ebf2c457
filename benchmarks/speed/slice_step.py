"""A training step of the papers' 2D and transfer networks on one core: stock, tuned and adtune.

adtune's time is a whole trial of the real training loop, with scoring and the frozen features, divided by
its slice-steps. PyTorch's is the bare step, on a batch that is already in memory. A transfer trial has
few epochs here, which understates what computing the frozen features once saves.
"""

import time

import timm
import torch
from torch import nn

from adtune.settings import Settings
from adtune.training.trainer import Trainer
from adtune.tuning.space.files import load_space
from benchmarks.speed.cpu_step import PAPERS, TUNED, milliseconds, shortest
from tests.support.gpu_paths import untrained_backbone
from tests.support.volumes import generated

BATCH, SCANS, EPOCHS = 16, 5, 2
NETWORKS = {"standard": "mci_nc", "blur": "ad_nc", "Xception": "ad_mci"}


def block(inputs, maps, blur):
    layers = [nn.Conv2d(inputs, maps, 3, padding=1), nn.BatchNorm2d(maps), nn.ELU()]
    if blur:
        # The padding keeps the size in the pool, and rounds it up in the strided convolution.
        return [*layers, nn.ZeroPad2d((0, 2, 0, 2)), nn.MaxPool2d(2, 1), nn.Conv2d(maps, maps, 2, stride=2)]
    return [*layers, nn.MaxPool2d(2, ceil_mode=True)]


def stock_network(name):
    if name == "Xception":
        body = timm.create_model("legacy_xception", num_classes=0, global_pool="")
        body.eval().requires_grad_(False)
        for layer in (body.block12, body.conv3, body.bn3, body.conv4, body.bn4):
            layer.train().requires_grad_(True)
        return nn.Sequential(body, nn.Flatten(), nn.Linear(2048 * 9, 256), nn.Dropout(), nn.Linear(256, 2))
    blur = name == "blur"
    widths = [64] * 3 + [96] * 3 + [128] if blur else [32] * 3 + [64] * 3 + [96] * 3
    dense = [widths[-1], 300, 100, 2] if blur else [widths[-1], 100, 50, 2]
    layers = [layer for pair in zip([1, *widths], widths, strict=False) for layer in block(*pair, blur)]
    return nn.Sequential(*layers, nn.Flatten(), *map(nn.Linear, dense, dense[1:]))


def pytorch_seconds(name, tuned):
    layout = torch.channels_last if tuned else torch.contiguous_format
    network = stock_network(name).to(memory_format=layout)
    slices = torch.rand(BATCH, 3 if name == "Xception" else 1, *PAPERS[:2]).to(memory_format=layout)
    labels = torch.arange(BATCH) % 2
    trained = [each for each in network.parameters() if each.requires_grad]
    optimiser = torch.optim.SGD(trained, 1e-4, 0.9) if name == "Xception" else torch.optim.Adam(trained)

    def step():
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=tuned):
            loss = nn.functional.cross_entropy(network(slices), labels)
        loss.backward()
        if name == "Xception":
            nn.utils.clip_grad_norm_(trained, 1)
        optimiser.step()

    return shortest(step) / BATCH


def adtune_seconds(name):
    [params] = load_space("paper-2d", NETWORKS[name], {"epochs": EPOCHS}).grid(1)
    settings = Settings.from_params(params)
    backbone = untrained_backbone(settings)
    data = generated(2 * SCANS, (*PAPERS[:2], 2 * BATCH))
    start = time.process_time()
    steps = sum(epoch.scan_steps for epoch in Trainer(data, settings, seed=0, backbone=backbone).epochs())
    return (time.process_time() - start) / (steps * data.scans.shape[-1])


def main():
    print("Milliseconds a slice-step at batch 16, and how many times faster adtune is")
    print(f"{'network':>10} {'stock':>7} {'tuned':>7} {'adtune':>7} {'stock':>7} {'tuned':>7}")
    for name in NETWORKS:
        stock, tuned = (
            milliseconds({}, pytorch_seconds, name, False),
            milliseconds(TUNED, pytorch_seconds, name, True),
        )
        ours = milliseconds({}, adtune_seconds, name)
        print(f"{name:>10} {stock:7.2f} {tuned:7.2f} {ours:7.2f} {stock / ours:6.1f}x {tuned / ours:6.1f}x")


if __name__ == "__main__":
    main()
