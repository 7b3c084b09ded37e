"""Installing and compiling, under the settings that sites and shells really have."""

import asyncio
import errno
import fcntl
import http.server
import json
import os
import shutil
import socket
import subprocess
import threading

import numpy as np
import pytest

from glmsim.engines.draws import Settings
from glmsim.engines.stan import install, program, toolchain
from glmsim.engines.stan import sampler as cmdstan
from glmsim.engines.survey import Survey
from glmsim.errors import GlmsimError
from helpers import all_rows, glmsim, posterior_of, simulated, write_config


@pytest.fixture
def no_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [n for n in os.environ if "CONDA" in n or "MAMBA" in n or "proxy" in n.lower()]:
        monkeypatch.delenv(name)


@pytest.fixture
def mirror(tmp_path, no_settings):
    """A conda mirror on loopback with one empty package called cmdstan. Yields its address."""
    package, channel = tmp_path / "package", tmp_path / "mirror/conda-forge/noarch"
    index = {"name": "cmdstan", "version": "2.99", "build": "0", "build_number": 0, "depends": []}
    (package / "info").mkdir(parents=True)
    (package / "info/index.json").write_text(json.dumps(index | {"subdir": "noarch"}))
    (package / "info/paths.json").write_text('{"paths": [], "paths_version": 1}')
    archive = shutil.make_archive(channel / "cmdstan-2.99-0", "bztar", package)
    listed = {"packages": {archive.rpartition("/")[2]: index}}
    (channel / "repodata.json").write_text(json.dumps(listed))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path / "mirror")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "setting",
    [
        "channel_alias: URL",
        "custom_channels: {conda-forge: URL/}",
        "channels: [URL/conda-forge]",
        None,
    ],
)
def test_a_sites_mirror_is_used_even_from_a_notebook(tmp_path, monkeypatch, mirror, setting):
    if setting:
        (tmp_path / ".condarc").write_text(setting.replace("URL", mirror))
    else:
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror)

    async def cell():
        install.install(tmp_path / "prefix", tmp_path / "cache")

    asyncio.run(cell())
    assert (tmp_path / "prefix/conda-meta/cmdstan-2.99-0.json").exists()


def test_a_proxy_that_never_answers_times_out(tmp_path, monkeypatch, no_settings):
    monkeypatch.setattr(install, "SOLVE_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setenv("http_proxy", address)
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", address)
        with pytest.raises(GlmsimError, match="no answer in time"):
            install.install(tmp_path / "prefix", tmp_path / "cache")


def test_a_shells_flags_do_not_reach_the_compiler(tmp_path, monkeypatch, executable):
    monkeypatch.setenv("CMDSTAN", str(toolchain.find().cmdstan))
    monkeypatch.setenv("GLMSIM_HOME", str(tmp_path / "home"))
    for name in ("CXXFLAGS", "CPPFLAGS", "CXXFLAGS_OPTIM"):
        monkeypatch.setenv(name, "-march=native -this-flag-would-stop-the-compiler")
    text = "parameters { real z; } model { z ~ std_normal(); }"
    assert program.ensure("tiny", text).executable.exists()


@pytest.mark.parametrize(
    ("line", "is_used"),
    [
        ("CXXFLAGS += -march=native", False),
        ("CXXFLAGS=-O3 -mavx2", False),
        ("# CXXFLAGS += -march=native", True),
        ("CXXFLAGS += -march=x86-64 -mtune=native", True),
    ],
)
def test_a_cmdstan_built_for_one_cpu_is_passed_over(
    tmp_path, monkeypatch, executable, line, is_used
):
    own = tmp_path / "bin/cmdstan"
    for folder in (own / "bin", own / "make", tmp_path / "conda-meta"):
        folder.mkdir(parents=True)
    (own / "bin/stanc").touch()
    (own / "makefile").write_text("CMDSTAN_VERSION := 2.39.0\n")
    (own / "make/local").write_text(line)
    monkeypatch.setenv("CMDSTAN", str(own))
    assert (toolchain.find().cmdstan == own) == is_used


@pytest.mark.filterwarnings("ignore:.*flock")
def test_a_file_system_without_flock_will_do(tmp_path, monkeypatch, executable):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    glmsim("run", write_config(tmp_path, replicates=1), "-o", tmp_path / "study")
    assert len(all_rows(tmp_path / "study")) == 4


@pytest.mark.parametrize("warmup", [30, 100, 149, 150])
def test_a_short_warm_up_still_learns_a_metric(executable, monkeypatch, warmup):
    metrics, real = [], subprocess.run

    def run(command, **options):
        result = real(command, **options)
        text = (options["cwd"] / "chain1.csv").read_text()
        metrics.append(text.partition("inverse mass matrix:\n# ")[2].partition("\n")[0])
        return result

    monkeypatch.setattr(subprocess, "run", run)
    posterior = posterior_of("gamma", "log", simulated("gamma", "log"))
    blind, settings = Survey(None, is_doubtful=True), Settings(warmup=warmup)
    cmdstan.sample(posterior, blind, settings, [1], np.random.default_rng(0), executable)
    assert 1.0 not in map(float, metrics[0].split(","))
