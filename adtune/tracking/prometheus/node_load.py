"""The CPU, memory and GPU use of a cluster's nodes, as Ray's dashboard reports it.

Ray's own Prometheus endpoints have a port on every node and want its token. Passing these few figures
on leaves Prometheus one fixed address to scrape, whatever nodes come and go.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import requests
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from adtune.workspace.searches.records import Links

MEBIBYTE = 2**20
NodeSummary = dict[str, Any]  # as in the dashboard's JSON


def read_nodes(links: Links) -> list[NodeSummary]:
    """The live nodes that have reported; none while the dashboard cannot be reached."""
    if links.dashboard is None:
        return []
    try:
        with requests.Session() as session:
            session.trust_env = False  # The token must not go to a proxy.
            if links.token_file:
                session.headers["Authorization"] = (
                    f"Bearer {Path(links.token_file).read_text('utf-8').strip()}"
                )
            response = session.get(f"{links.dashboard}/nodes?view=summary", timeout=3)
        response.raise_for_status()
        nodes = response.json()["data"]["summary"]
    except OSError:
        return []
    return [node for node in nodes if node["raylet"]["state"] == "ALIVE" and "mem" in node]


def node_metrics(nodes: list[NodeSummary]) -> Iterator[Metric]:
    cpu = GaugeMetricFamily("adtune_node_cpu_ratio", "Share of a node's cores in use", labels=["node"])
    memory = GaugeMetricFamily("adtune_node_memory_bytes", "A node's memory in use", labels=["node"])
    gpu = GaugeMetricFamily("adtune_gpu_ratio", "Share of time that a GPU is busy", labels=["node", "gpu"])
    gpu_memory = GaugeMetricFamily("adtune_gpu_memory_bytes", "GPU memory in use", labels=["node", "gpu"])
    # Several Ray nodes on one machine report the same figures.
    for address, node in {node["ip"]: node for node in nodes}.items():
        *_, used = node["mem"]
        cpu.add_metric([address], node["cpu"] / 100)
        memory.add_metric([address], used)
        for device in node.get("gpus") or []:
            labels = [address, str(device["index"])]
            gpu_memory.add_metric(labels, device["memoryUsed"] * MEBIBYTE)
            if device.get("utilizationGpu") is not None:
                gpu.add_metric(labels, device["utilizationGpu"] / 100)
    yield from (cpu, memory, gpu, gpu_memory)
