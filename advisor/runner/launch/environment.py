"""The variables and files through which the job's Python processes find us."""

import os
import shutil
import site
import sys
from pathlib import Path

from advisor.runner.workspace.plan import VARIABLE

BOOT = Path(__file__).parent / "boot"
TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "COMET_AUTO_LOG_DISABLE": "1",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",  # Transformers' callback
}
# For starts that try changes. PyTorch 2.11 keys this cache without autocast's type, so one variant would be timed with
# another's code, and so would the user's next run be.
CHANGED = {"TORCHINDUCTOR_AUTOGRAD_CACHE": "0"}


def search_path(python: str | None) -> str:
    """A Python that the user names goes first, with its torchrun. Ours is the last resort."""
    given = os.environ.get("PATH", os.defpath)
    own = os.path.dirname(os.path.abspath(shutil.which(python or sys.executable) or sys.executable))
    return os.pathsep.join([own, given] if python else [given, own])


def variables(python: str | None, scratch: Path) -> dict[str, str]:
    modules = os.pathsep.join(filter(None, [str(BOOT), os.environ.get("PYTHONPATH")]))
    found = {**os.environ, **TRACKERS_OFF, "PYTHONPATH": modules, "PATH": search_path(python)}
    if found.get("MLFLOW_TRACKING_URI", "").startswith(("http", "databricks", "postgres", "mysql", "mssql")):
        found["MLFLOW_TRACKING_URI"] = f"sqlite:///{scratch}/mlflow.db"
        found = {name: value for name, value in found.items() if name not in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID")}
    return found


def hooks(python: str | None, name: str) -> dict[str, str]:
    """A .pth file for each environment in sight, since launch scripts often replace PYTHONPATH."""
    folders = [Path(folder).parent for folder in search_path(python).split(os.pathsep) if folder]
    prefixes = {*folders, *(other for folder in folders for other in folder.glob("envs/*"))}
    prefixes |= {Path(sys.prefix), Path(site.getuserbase()), *(file.parent for file in Path().glob("*/pyvenv.cfg"))}
    file = ascii(str(BOOT / "sitecustomize.py"))
    load = f"exec(__import__('pathlib').Path({file}).read_bytes(), dict(__file__={file}, __name__='advisor_hook'))"
    line = f"import os; {VARIABLE!r} in os.environ and {load}\n"
    sites = (folder for prefix in prefixes for folder in prefix.glob("lib/python3*/*-packages"))
    return {str(folder / f"~{name}.pth"): line for folder in sites}
