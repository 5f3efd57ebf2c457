"""Reports for a controller, with no training behind them."""

import numpy as np

from adtune.tuning.search.listeners import EpochReport
from adtune.tuning.search.messages import EpochResult, Failure


class Worker:
    def snapshot(self):
        return {"state": np.zeros(1)}

    def weights(self):
        return {"weights": np.arange(6.0).reshape(2, 3).T}


def outcome(epoch, value, **changes):
    report = EpochReport(
        epoch=epoch, epochs=10, score=value, loss=1, learning_rate=1, scan_steps=1, seconds=1
    )
    return EpochResult(report=report, predictions=np.full((24, 2), value), fold_scores=[value] * 5, **changes)


def begin(controller):
    controller.next_trial()
    trial = controller.take()
    return trial, controller.start(trial)


def advance(controller, trial, message, worker=None):
    """Do with a worker's message what Tune does. True if the trial goes on."""
    done = isinstance(message, Failure) or (
        isinstance(message, EpochResult) and message.report.epoch == message.report.epochs
    )
    last = done or controller.should_prune(trial, message)
    controller.record(trial, message, worker or Worker(), last=last)
    return not last
