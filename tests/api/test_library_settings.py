"""A call of the Python API leaves the settings of the user's program as they were."""

import subprocess
import sys

# It runs in a fresh process, since earlier tests would have made any lasting change already.
PROGRAM = """
import gc, logging, os, signal, sys, warnings

import matplotlib, mlflow, nibabel, numba, numpy, pandas, SimpleITK, sklearn, threadpoolctl, torch
import optuna, ray.tune

import adtune


def settings():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    itk = SimpleITK.ProcessObject
    return {
        "environment": dict(os.environ),
        "loggers": {
            each.name: (each.level, each.propagate, each.disabled, list(each.handlers))
            for each in loggers
            if isinstance(each, logging.Logger)
        },
        "warnings": {"show": warnings.showwarning} | dict.fromkeys(warnings.filters, True),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),  # Asking for the backend would choose one.
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "sklearn": sklearn.get_config(),
        "numpy": numpy.geterr() | numpy.get_printoptions() | {"random": str(numpy.random.get_state())},
        "pools": {each["filepath"]: each["num_threads"] for each in threadpoolctl.threadpool_info()},
        "torch": {
            "threads": torch.get_num_threads(),
            "gradients": torch.is_grad_enabled(),
            "dtype": torch.get_default_dtype(),
            "deterministic": torch.are_deterministic_algorithms_enabled(),
            "cudnn": (torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark),
            "matmul": torch.get_float32_matmul_precision(),
            "random": hash(torch.get_rng_state().numpy().tobytes()),
        },
        "SimpleITK": {
            "threads": itk.GetGlobalDefaultNumberOfThreads(),
            "threader": itk.GetGlobalDefaultThreader(),
            "warnings": itk.GetGlobalWarningDisplay(),
        },
        "mlflow": {"tracking": mlflow.get_tracking_uri(), "registry": mlflow.get_registry_uri()},
        "python": {
            "gc": (gc.isenabled(), gc.get_threshold()),
            "hooks": (sys.excepthook, sys.stdout, sys.stderr),
            "folder": os.getcwd(),
            "path": list(sys.path),
            "signals": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
            "denormals": 5e-324 * float(len(sys.argv)) > 0,
        },
    }


trained, table, scans = sys.argv[1], "phantom/cohort.csv", "phantom/scans"
calls = {
    "phantom": lambda: adtune.phantom("phantom", per_class=8, effect=4, voxel_size=10, seed=1),
    "import_cohort": lambda: adtune.import_cohort(table, align="register", voxel_size=10, workspace="new"),
    "cohort": lambda: adtune.cohort(sheet_scans=2, workspace="new"),
    "search": lambda: adtune.search("ad_nc", space="quick", set={"epochs": 1}, trials=10, workspace="new"),
    "status": lambda: adtune.status(workspace=trained),
    "evaluate": lambda: adtune.evaluate(workspace=trained),
    "predict": lambda: adtune.predict(scans, workspace=trained),
    "explain": lambda: adtune.explain(workspace=trained),
    "export": lambda: adtune.export("model", workspace=trained),
    "report": lambda: adtune.report(workspace=trained),
}
for name, call in calls.items():
    before = settings()
    call()
    for group, after in settings().items():
        # A logger or a thread pool that appears is that of a library that has just been imported.
        keys = before[group] if group in ("loggers", "pools") else before[group] | after
        for key in keys:
            if before[group].get(key) != after.get(key):
                print(f"{name} changed {group} {key}: {before[group].get(key)} -> {after.get(key)}")
"""


def test_no_call_leaves_a_setting_changed(trained, tmp_path):
    ended = subprocess.run(
        [sys.executable, "-c", PROGRAM, trained], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout == "", ended.stdout
