"""A scan-step of the papers' network on one core: stock PyTorch, tuned PyTorch and adtune.

adtune's time is a whole epoch of the real training loop, with drawing the batches and scoring the
held-out scans, divided by its scan-steps. PyTorch's is the bare step on a batch that is already in memory.
Each figure is the shortest of a few repeats, in processor time, from a process of its own.
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import psutil
import torch

from adtune.settings import Settings
from adtune.training.trainer import Trainer
from benchmarks.speed.stock import stock_network, stock_step
from tests.support.volumes import generated

PAPERS = (79, 95, 69)
CASES = [(PAPERS, maps) for maps in (9, 4, 11, 16, 32)]
CASES += [(shape, 9) for shape in ((64, 64, 32), (40, 48, 35), (91, 109, 91))]
BATCH, SCANS, REPEATS = 2, 10, 3

TUNED = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+sse2,+avx,+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


def shortest(work, clock=time.process_time):
    """Seconds, after one call that warms up."""
    work()
    times = []
    for _ in range(REPEATS):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def second_epoch_seconds(epochs, data):
    """Processor seconds a scan-step, scoring included, once the first epoch has warmed up."""
    next(epochs)
    start = time.process_time()
    next(epochs)
    return (time.process_time() - start) / (len(data.scans) * (data.fold_count - 1))


def pytorch_seconds(shape, maps, tuned, bfloat16):
    data = generated(BATCH, shape)
    scans, labels = torch.from_numpy(data.scans)[:, None], torch.from_numpy(data.labels)
    step = stock_step(stock_network(shape, maps), tuned=tuned, bfloat16=bfloat16)
    return shortest(lambda: step(scans, labels)) / BATCH


def adtune_seconds(shape, maps, augmentation, threads=1, clock=time.process_time):
    params = {"feature_maps": maps, "batch_size": BATCH, "epochs": REPEATS + 1, "augmentation": augmentation}
    data = generated(SCANS, shape)
    epochs = Trainer(data, Settings.from_params(params), seed=0, threads=threads).epochs()
    return shortest(lambda: next(epochs), clock) / (SCANS * (data.fold_count - 1))


def milliseconds(environment, measure, *arguments):
    """The allocator and the instruction set are chosen when a process starts."""
    with (
        patch.dict(os.environ, {"OMP_NUM_THREADS": "1", **environment}),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return 1000 * process.submit(measure, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--avx2", action="store_true", help="hold all three to AVX2, and tuned to float32")
    parser.add_argument("--quick", action="store_true", help="only 9 maps at the papers' size")
    options = parser.parse_args()
    host = AVX2 if options.avx2 else {}
    # Where the processor has no bfloat16 convolution, autocast would slow the baseline down.
    bfloat16 = not options.avx2 and torch.ops.mkldnn._is_mkldnn_bf16_supported()

    print("Milliseconds a scan-step, and how many times faster adtune is")
    print(f"{'shape':>10} {'maps':>4} {'stock':>7} {'tuned':>7} {'adtune':>7} {'stock':>7} {'tuned':>7}")
    ours = {}
    for case in CASES[:1] if options.quick else CASES:
        stock = milliseconds(host, pytorch_seconds, *case, False, False)
        tuned = milliseconds(host | TUNED, pytorch_seconds, *case, True, bfloat16)
        ours[case] = milliseconds(host, adtune_seconds, *case, "none")
        times = " ".join(f"{each:7.1f}" for each in (stock, tuned, ours[case]))
        ratios = " ".join(f"{each / ours[case]:6.1f}x" for each in (stock, tuned))
        print(f"{'x'.join(map(str, case[0])):>10} {case[1]:4} {times} {ratios}", flush=True)

    print("\nWhat augmentation adds to the first row")
    for augmentation in ("zoom", "flip", "rotation"):
        augmented = milliseconds(host, adtune_seconds, *CASES[0], augmentation)
        print(f"{augmentation:>10} {augmented / ours[CASES[0]] - 1:+5.0%}", flush=True)

    cores = psutil.cpu_count(logical=False)
    one, every = (
        milliseconds(host, adtune_seconds, *CASES[0], "none", threads, time.perf_counter)
        for threads in (1, cores)
    )
    print(f"\nBy the wall clock, {cores} cores are {one / every:.2f} times as fast as one")


if __name__ == "__main__":
    main()
