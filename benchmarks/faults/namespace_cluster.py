"""A head and two workers finish a search while one worker is killed and another joins.

Each node has a network namespace with no route out, and the workers cannot see the workspace.
It needs Linux with ``unshare``, ``nsenter`` and ``ip``, and either root or user namespaces.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.support.ray_nodes import cluster, kill_tree, wait_until
from tests.support.search_process import SearchProcess, small_workspace

HEAD_IP = "10.200.0.1"
TRIALS = 40


def shell(script: str, prefix=()) -> None:
    subprocess.run([*prefix, "sh", "-ec", script], check=True)


@contextmanager
def machine(index: int, hidden: Path) -> Iterator[tuple[str, list[str]]]:
    """Its address, and the command that runs another inside it."""
    holder = subprocess.Popen(["unshare", "--net", "--mount", "sleep", "infinity"])
    try:
        wait_until(lambda: psutil.Process(holder.pid).name() == "sleep")
        ip, enter = f"10.200.0.{index + 2}", ["nsenter", f"--target={holder.pid}", "--net", "--mount"]
        shell(f"ip link add wire{index} type veth peer name eth0 netns {holder.pid}")
        shell(f"ip link set wire{index} master switch up")
        shell(f"ip link set lo up; ip address add {ip}/24 dev eth0; ip link set eth0 up", enter)
        subprocess.run([*enter, "mount", "-t", "tmpfs", "nothing", hidden], check=True)
        if subprocess.check_output([*enter, "ls", "-A", hidden]):
            raise RuntimeError("A worker can see the workspace.")
        yield ip, enter
    finally:
        kill_tree(holder)


def is_training(node: subprocess.Popen) -> bool:
    try:
        titles = ["".join(each.cmdline()) for each in psutil.Process(node.pid).children(recursive=True)]
    except psutil.NoSuchProcess:
        return False
    return any(title.startswith("ray::TrialActor(") for title in titles)


def main() -> None:
    shell(f"ip link set lo up; ip link add switch type bridge; ip address add {HEAD_IP}/24 dev switch")
    shell("ip link set switch up")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workspace = small_workspace(folder)
        machines = [stack.enter_context(machine(index, folder)) for index in range(3)]
        nodes = stack.enter_context(cluster(HEAD_IP))
        nodes.start_head()
        doomed, steady = (nodes.start_worker(ip=ip, prefix=enter) for ip, enter in machines[:2])
        options = (
            f"--address={nodes.address}",
            f"--trials={TRIALS}",
            "--space=quick",
            "--set=epochs=40",
            "--no-prune",
        )
        search = stack.enter_context(SearchProcess(workspace, *options, environment=nodes.environment))

        search.run_until(lambda: len(search.trials()) >= 2 and is_training(steady))
        wait_until(lambda: is_training(doomed))
        kill_tree(doomed)
        before = len(search.trials())
        late = nodes.start_worker(ip=machines[2][0], prefix=machines[2][1])
        wait_until(lambda: is_training(late))
        search.finish()

        trials = search.trials()
        checks = {
            f"a worker was killed in a trial, after {before} had ended": "lost its worker" in search.output,
            f"trials 1 to {TRIALS} are complete": [(trial.number, trial.state) for trial in trials]
            == [(number + 1, "complete") for number in range(TRIALS)],
            "no route out": not subprocess.check_output(["ip", "route", "show", "default"]),
        }
    print("The workers could not see the workspace, and the one that joined late trained.")
    for check, passed in checks.items():
        print(f"{check:<55} {'yes' if passed else 'NO'}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    if sys.argv[1:] != ["--inside"]:
        isolate = ["unshare", "--map-root-user", "--net", "--mount"]
        os.execvp(
            "unshare", [*isolate, sys.executable, "-m", "benchmarks.faults.namespace_cluster", "--inside"]
        )
    main()
