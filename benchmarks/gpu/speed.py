"""Timings of whole trials on a GPU, and of stock PyTorch beside them."""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple
from unittest import mock

import torch
from torch.backends import cudnn

from adtune.settings import Settings
from adtune.training.trainer import Trainer
from benchmarks.speed.stock import stock_network, stock_step
from tests.support.gpu_paths import untrained_backbone
from tests.support.volumes import generated

SHAPE = (79, 95, 69)
SCANS = 180
PAPER = {"feature_maps": 9, "logit_dropout": 0.1, "schedule": "step", "epochs": 35}


class Timing(NamedTuple):
    seconds: float  # of the whole trial, from making the trainer to closing it
    scan_steps: int
    steady: float  # seconds a scan-step in the last epoch, scoring included


def time_trial(data, params, **options):
    settings = Settings.from_params(params)
    backbone = untrained_backbone(settings)
    _ = data.statistics  # A search's driver fits them, once for all trials.
    start = time.perf_counter()
    trainer = Trainer(data, settings, seed=0, device="cuda", backbone=backbone, **options)
    epochs = list(trainer.epochs())
    trainer.weights()
    trainer.close()
    scan_steps = sum(epoch.scan_steps for epoch in epochs)
    return Timing(time.perf_counter() - start, scan_steps, epochs[-1].seconds / epochs[-1].scan_steps)


def time_first_trials():
    """The papers' trial in a new process: with nothing compiled, then with Triton's cache on disk."""
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, TRITON_CACHE_DIR=cache):
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
            return [pool.submit(_time_paper_trial).result() for _ in range(2)]


def _time_paper_trial():
    return time_trial(generated(SCANS, SHAPE), PAPER)


def time_stock(data, maps, *, compiled, steps=100):
    """Seconds a scan-step at batch 2 in float32 and in bfloat16, without scoring, warm-up or compilation."""
    scans = torch.from_numpy(data.scans[:20, None]).cuda()
    batches = list(zip(scans.split(2), torch.from_numpy(data.labels[:20]).cuda().split(2), strict=True))

    def seconds(step, count):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for number in range(count):
            step(*batches[number % len(batches)])
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / (2 * count)

    timings = []
    cudnn.benchmark, cudnn.deterministic = True, False
    for tuned in (False, True):
        network = stock_network(scans.shape[2:], maps).cuda()
        if compiled:
            network = torch.compile(network, mode="reduce-overhead", dynamic=False)
        step = stock_step(network, tuned=tuned)
        seconds(step, 10)
        timings.append(seconds(step, steps))
    cudnn.benchmark = False
    return timings
