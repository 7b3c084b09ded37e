import subprocess
import tempfile
from contextlib import contextmanager

import pytest
from ruamel.yaml import YAML

from helpers import ROOT, glmsim, system_program, write_config


@contextmanager
def private_cluster(**settings):
    system_program("slurmctld")
    script = ROOT / "slurm/local-slurm"
    with (
        tempfile.TemporaryDirectory(prefix="slurm", dir="/tmp") as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in settings.items():
            patch.setenv(f"LOCAL_SLURM_{name}", value)
        subprocess.run([script, "start", folder], check=True, stdout=subprocess.DEVNULL)
        patch.setenv("SLURM_CONF", f"{folder}/slurm.conf")
        yield
        subprocess.run([script, "stop", folder], check=True)


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def queued(*options):
    return slurm("squeue", "--noheader", "--array", "--format=%i", *options)


def plan(folder, shards, name="study", **changes):
    glmsim("plan", write_config(folder, **changes), "-o", folder / name, "--shards", shards)
    return folder / name


def profile(folder, **keys):
    YAML(typ="safe").dump(keys, folder / "site.yaml")
    return "--profile", folder / "site.yaml"
