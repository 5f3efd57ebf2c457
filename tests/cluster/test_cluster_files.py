"""What can be checked of the cluster files without a cloud, Kubernetes, Slurm or a Docker engine."""

import re
import shlex
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml
from ray.autoscaler._private.local.config import prepare_local
from ray.autoscaler._private.util import fillout_defaults, validate_config

from adtune.cli.main import app

ROOT = Path(__file__).parents[2]
CLUSTER = ROOT / "cluster"
LAUNCHERS = ["on-premises.yaml", "aws.yaml"]


def documents(name):
    return list(yaml.safe_load_all((CLUSTER / name).read_text("utf-8")))


def with_defaults(name):
    """As `ray up` completes it, short of asking the cloud."""
    config = fillout_defaults(documents(name)[0])
    if config["provider"]["type"] == "local":
        config = prepare_local(config)[0]
    return config


@pytest.mark.parametrize("name", LAUNCHERS)
def test_a_launcher_file_fits_rays_schema_and_a_misspelt_key_would_not(name):
    config = with_defaults(name)
    validate_config(config)
    with pytest.raises(jsonschema.ValidationError):
        validate_config(config | {"auth_modes": "token"})


@pytest.mark.parametrize("name", LAUNCHERS)
def test_a_launched_cluster_wants_a_token_and_keeps_its_dashboard_on_loopback(name):
    config = with_defaults(name)
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert config["setup_commands"] == config["head_setup_commands"] == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From Ray's own imports.
@pytest.mark.parametrize("name", LAUNCHERS)
def test_ray_start_knows_a_launcher_files_options(name):
    from ray.scripts.scripts import start

    config = with_defaults(name)
    for commands in (config["head_start_ray_commands"], config["worker_start_ray_commands"]):
        _, _, *options = shlex.split(commands[-1])
        _, left_over, _ = start.make_parser(start.context_class(start)).parse_args(options)
        assert left_over == []


def test_cloud_nodes_are_private_and_encrypted_and_gpus_scale_from_none():
    config = with_defaults("aws.yaml")
    assert config["provider"]["use_internal_ips"]
    for node in config["available_node_types"].values():
        assert node["node_config"]["SecurityGroupIds"]
        assert all(disk["Ebs"]["Encrypted"] for disk in node["node_config"]["BlockDeviceMappings"])
    workers = config["available_node_types"]["gpu_worker"]
    assert workers["resources"]["GPU"] > 0 == workers["min_workers"]


def test_the_kuberay_job_wants_a_token_and_hides_the_workspace_from_workers():
    job, policy = documents("kuberay.yaml")
    cluster = job["spec"]["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert policy["spec"]["podSelector"]["matchLabels"] == group["template"]["metadata"]["labels"]
    assert not any("volumes" in group["template"]["spec"] for group in cluster["workerGroupSpecs"])


@pytest.mark.parametrize("name", [*LAUNCHERS, "kuberay.yaml", "slurm.sh"])
def test_the_search_commands_use_options_that_exist(name):
    search = typer.main.get_command(app).commands["search"]
    known = {option for parameter in search.params for option in parameter.opts}
    commands = re.findall(r"adtune search( --.*)", (CLUSTER / name).read_text("utf-8"))
    used = set(re.findall(r"--[a-z-]+", " ".join(commands)))
    assert "--address" in used
    assert used <= known


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_the_scripts_pass_shellcheck():
    checked = subprocess.run(["shellcheck", *CLUSTER.rglob("*.sh")], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


@pytest.mark.parametrize(
    ("name", "context"), [("Dockerfile", ROOT), ("mlflow/Dockerfile", CLUSTER / "mlflow")]
)
def test_an_image_copies_named_paths_that_exist_and_does_not_run_as_root(name, context):
    text = (CLUSTER / name).read_text("utf-8")
    sources = [source for line in re.findall(r"^COPY (.*)", text, re.M) for source in line.split()[:-1]]
    assert sources
    assert all((context / source).exists() and source != "." for source in sources)
    assert re.findall(r"^USER (.*)", text, re.M) == ["1000"]


def test_the_shared_mlflow_is_published_on_loopback_and_has_no_default_secret():
    services = documents("mlflow/compose.yaml")[0]["services"]
    assert [port for service in services.values() for port in service.get("ports", [])] == [
        "127.0.0.1:5000:5000"
    ]
    secrets = [
        value
        for service in services.values()
        for name, value in service["environment"].items()
        if "PASSWORD" in name or "SECRET" in name
    ]
    assert len(secrets) == 4
    assert all(re.fullmatch(r"\$\{\w+:\?.*\}", value) for value in secrets)
