"""How to run a search. Unlike what its ledger stores, all of this may change from one run to the next."""

import re
from dataclasses import dataclass

import joblib

from adtune.errors import InputError
from adtune.keys import Key

_ENGINE = Key(name="engine", default="auto", kind="option", meaning="", options=("auto", "fused", "torch"))
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_TIME_PART = r"(\d+(?:\.\d+)?) ?(s|sec|m|min|h|d) ?"


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """``cpus`` and ``gpus`` are the most that the whole search takes. Workers receive this whole."""

    address: str | None = None
    cpus: int | None = None
    gpus: int | None = None
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None
    engine: str = "auto"
    wait: float = 30.0  # Seconds for a cluster to gain a node that can hold a trial

    def __post_init__(self) -> None:
        object.__setattr__(self, "engine", _ENGINE.check(self.engine))
        for flag, value, least in (
            ("--cpus", self.cpus, 1),
            ("--cpus-per-trial", self.cpus_per_trial, 1),
            ("--gpus", self.gpus, 0),
        ):
            if value is not None and value < least:
                raise InputError(f"{flag} must be at least {least}, but is {value}.")
        if self.gpus_per_trial is not None and not (
            self.gpus_per_trial == 0 or 0.01 <= self.gpus_per_trial <= 1
        ):
            raise InputError(f"--gpus-per-trial must be 0, or from 0.01 to 1, but is {self.gpus_per_trial}.")
        for kind, each, most in (
            ("cpus", self.cpus_per_trial, self.cpus),
            ("gpus", self.gpus_per_trial, self.gpus),
        ):
            if each is not None and most is not None and each > most:
                raise InputError(
                    f"--{kind}-per-trial {each:g} is more than --{kind} {most}. Raise the latter."
                )

    @property
    def local_cpus(self) -> int:
        present = joblib.cpu_count()  # It heeds a container's quota and Slurm's affinity mask.
        return min(present, self.cpus or present)


def seconds_of(given: str | float, flag: str) -> float:
    if isinstance(given, str):
        text = given.strip().lower()
        parts = re.findall(_TIME_PART, text) if re.fullmatch(f"({_TIME_PART})+", text) else []
        seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in parts)
    else:
        seconds = given
    if not seconds > 0:
        raise InputError(
            f"{flag} must be a time above 0 with its unit, such as 45s, 90m or 1h30m, not '{given}'."
        )
    return seconds
