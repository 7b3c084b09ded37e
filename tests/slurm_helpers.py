import os
import re
import shutil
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
        try:
            yield folder
        finally:
            subprocess.run([script, "stop", folder], check=True)


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def queued(*options):
    return slurm("squeue", "--noheader", "--array", "--format=%i", *options)


def wrap(folder, monkeypatch, program, lines):
    """Put shell lines before one of Slurm's commands, where `$real` is the command itself."""
    wrapper = folder / "bin" / program
    wrapper.parent.mkdir(exist_ok=True)
    wrapper.write_text(f'#!/bin/sh\nreal={shutil.which(program)}\n{lines}\nexec $real "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")


def submit(study, *options):
    """The id of the first job."""
    return re.search(r"Job (\d+)", glmsim("submit", study, *options).stderr)[1]


def plan(folder, shards, name="study", **changes):
    glmsim("plan", write_config(folder, **changes), "-o", folder / name, "--shards", shards)
    return folder / name


def profile(folder, **keys):
    YAML(typ="safe").dump(keys, folder / "site.yaml")
    return "--profile", folder / "site.yaml"
