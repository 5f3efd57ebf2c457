"""How much each time frame of a dynamic scan counts in its average."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import ecat

from adtune.cohorts.records import ScanError
from adtune.errors import InputError

# From and to, in minutes after the injection.
Window = tuple[float, float]


def parse_window(text: str) -> Window:
    try:
        start, end = map(float, text.split("-"))
    except ValueError:
        start = end = 0
    if not start < end < np.inf:
        raise InputError(f"--frames takes minutes after the injection, such as 30-60, not '{text}'.")
    return start, end


def sidecar_path(scan: Path) -> Path:
    return scan.parent / f"{Path(scan.name.removesuffix('.gz')).stem}.json"


def read_sidecar(scan: Path) -> dict[str, Any]:
    """The BIDS metadata beside a scan, if there is any."""
    path = sidecar_path(scan)
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise ScanError(path, f"it is not a JSON object ({error}).") from error
    except OSError as error:
        raise ScanError(scan, f"it cannot be reached ({error.strerror}).") from error


def frame_weights(path: Path, image: Any, window: Window | None) -> np.ndarray:
    """(frames,) weights that sum to one. Frames of unknown length count equally."""
    frames = image.shape[3]
    if isinstance(image, ecat.EcatImage):
        headers = image.get_subheaders().subheaders
        starts, durations = (
            [h[key] / 1000 for h in headers] for key in ("frame_start_time", "frame_duration")
        )
        return time_weights(path, np.array(starts), np.array(durations), window)
    sidecar = read_sidecar(path)
    if "FrameDuration" not in sidecar:
        if window:
            raise ScanError(
                path, f"--frames needs FrameTimesStart and FrameDuration in {sidecar_path(path).name}."
            )
        return np.full(frames, 1 / frames)
    lengths = np.array(sidecar["FrameDuration"], dtype=float, ndmin=1)
    begins = np.array(sidecar.get("FrameTimesStart", lengths.cumsum() - lengths), dtype=float, ndmin=1)
    if not len(lengths) == len(begins) == frames:
        raise ScanError(path, f"it has {frames} frames, but {sidecar_path(path).name} times {len(lengths)}.")
    return time_weights(path, begins - (sidecar.get("InjectionStart") or 0), lengths, window)


def time_weights(path: Path, starts: np.ndarray, durations: np.ndarray, window: Window | None) -> np.ndarray:
    """Each frame's share of the time inside ``window``. Starts and durations are in seconds."""
    ends = starts + durations
    low, high = (60 * window[0], 60 * window[1]) if window else (-np.inf, np.inf)
    seconds = np.maximum(np.minimum(ends, high) - np.maximum(starts, low), 0)
    if not seconds.sum() > 0:
        raise ScanError(
            path,
            f"none of its frames can be used: they run from {starts.min() / 60:g} to {ends.max() / 60:g} "
            "minutes. Check their times, and --frames.",
        )
    return seconds / seconds.sum()
