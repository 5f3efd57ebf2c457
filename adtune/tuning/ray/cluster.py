"""Joining a Ray cluster, with a clear error for each way in which that fails."""

import logging
import os
import socket
from pathlib import Path

import ray

from adtune.errors import InputError
from adtune.tuning.ray.internals import is_on_a_node
from adtune.tuning.ray.process import environment
from adtune.workspace.searches.records import Links

_CONNECT_SECONDS = 10


def join(address: str) -> Links:
    try:
        if address != "auto":
            _check_reachable(address)
            _check_on_a_node(address)
        with environment({"RAY_gcs_server_port_wait_time_s": "3"}):
            context = ray.init(address=address, logging_level=logging.CRITICAL, log_to_driver=False)
    except ray.exceptions.AuthenticationError:
        raise InputError(
            f"The cluster at {address} needs its token, and none or another was found. Copy the head's "
            "token to ~/.ray/auth_token, or set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH."
        ) from None
    except (ConnectionError, RuntimeError) as error:
        cause = " ".join(str(error.__cause__ or error).split())[:400]
        raise InputError(
            f"Could not join the cluster at {address}: {cause}\n"
            "It must be running, with the same versions of Ray and Python as here."
        ) from None
    return links_to(context.dashboard_url, users_token())


def _check_reachable(address: str) -> None:
    """Ray itself keeps trying for minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(
            f"--address must be 'auto' or the head's HOST:PORT, such as head:6379, not '{address}'."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). Is its head running?") from None


def _check_on_a_node(address: str) -> None:
    if not is_on_a_node(address, 6 * _CONNECT_SECONDS):
        raise InputError(
            f"This machine is not a node of the cluster at {address}. Run the search on one, use "
            f"'ray job submit', or first add this machine with 'ray start --address={address} --num-cpus=0'."
        )


def users_token() -> Path | None:
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    return path if path.is_file() and "RAY_AUTH_TOKEN" not in os.environ else None


def links_to(dashboard: str | None, token: Path | None) -> Links:
    return Links(
        dashboard=f"http://{dashboard}" if dashboard else None, token_file=str(token) if token else None
    )
