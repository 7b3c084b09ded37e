import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from glmsim.engines.stan import source, toolchain
from glmsim.files import home
from glmsim.plan.costs import Costs
from glmsim.plan.expand import expand
from glmsim.plan.shards import of_shard, shard_edges
from glmsim.store.convergence import Limits
from helpers import all_rows, glmsim, start, status, wait_for, write_config


def run(folder, name="study", shards=None, **changes):
    config, study = write_config(folder, **changes), folder / name
    glmsim("plan", config, "-o", study, *(["--shards", shards] if shards else []))
    glmsim("run", study, "-j", 1)
    return study


def stored(study):
    return {path.name: path.read_bytes() for path in (study / "shards").glob("*.parquet")}


def stored_count(study):
    return len(pl.read_parquet(study / "shards/*.parquet"))


@pytest.fixture(scope="module")
def five(tmp_path_factory):
    return run(tmp_path_factory.mktemp("five"), shards=10, replicates=5)


@pytest.fixture
def copy(five, tmp_path):
    return shutil.copytree(five, tmp_path / "study")


def test_shards_order_and_workers_change_no_row(five, tmp_path):
    reordered = {"data": {"effect": ["positive", "zero"]}, "fit": {"family": ["normal", "beta"]}}
    assert_frame_equal(
        all_rows(run(tmp_path, "one", 1, replicates=5, **reordered)),
        all_rows(five),
        check_exact=True,
    )
    glmsim("plan", write_config(tmp_path, replicates=5), "-o", tmp_path / "seven", "--shards", 7)
    glmsim("run", tmp_path / "seven", "-j", 2)
    assert_frame_equal(all_rows(tmp_path / "seven"), all_rows(five), check_exact=True)
    assert all_rows(five).group_by("dataset_id").len()["len"].to_list() == [2] * 10


def test_extending_runs_only_the_new_fits(five, tmp_path):
    study = run(tmp_path, replicates=3, data={"effect": "zero"}, fit={"family": "normal"})
    before = stored(study)
    run(tmp_path, replicates=5)
    assert before.items() < stored(study).items()
    assert stored_count(study) == 20
    assert_frame_equal(all_rows(study), all_rows(five), check_exact=True)


def test_shrinking_and_new_limits_keep_all_work(copy, tmp_path):
    before = stored(copy)
    run(tmp_path, shards=3, replicates=2, convergence={"min_ess": 100})
    assert len(all_rows(copy)) == 8
    run(tmp_path, replicates=5)
    assert stored(copy) == before
    assert len(all_rows(copy)) == 20


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"overrides": [{"set": {"z1_y": 0.1}}]}, "z1_y: was 0.65, now 0.1"),
        ({"shapes": {"symmetric": {"phi": 3}}}, "phi: was 10, now 3"),
        ({"seed": 8}, "seed"),
        ({"sampler": {"draws": 500}}, "sampler.draws"),
        ({"sampler": {"engine": "cmdstan"}}, "sampler.engine"),
        ({"metrics": ["loo"]}, "metrics"),
    ],
)
def test_a_change_that_would_alter_rows_is_refused(copy, tmp_path, changes, field):
    record = (copy / "study.json").read_bytes()
    assert field in glmsim("plan", write_config(tmp_path, **changes), "-o", copy, status=2).stderr
    assert (copy / "study.json").read_bytes() == record


def test_lost_damaged_and_copied_shards(copy, five):
    files = sorted((copy / "shards").iterdir())
    files[1].unlink()
    files[4].unlink()
    files[6].write_bytes(files[6].read_bytes()[:-100])
    shutil.copy(files[8], copy / "shards/copy.parquet")
    message = glmsim("collect", copy, status=1).stderr
    assert (
        "6 of 20 fits are missing, from shard-0002 (2), shard-0005 (2), shard-0007 (2)." in message
    )
    assert files[6].name in message
    assert len(all_rows(copy)) == 20  # the earlier results are untouched
    glmsim("collect", copy, "--allow-incomplete")
    assert all_rows(copy)["fit_id"].n_unique() == len(all_rows(copy)) == 14
    assert "incomplete" in glmsim("summarize", copy).stderr
    before = stored(copy)
    glmsim("run", copy)
    assert sorted(name[:10] for name in stored(copy).keys() - before) == [
        "shard-0002",
        "shard-0005",
        "shard-0007",
    ]
    assert_frame_equal(all_rows(copy), all_rows(five))


@pytest.mark.parametrize(("failures", "exit_status"), [(2, 0), (99, 1)])
def test_a_stale_file_handle_is_no_damage(copy, five, monkeypatch, failures, exit_status):
    real, shards, left = Path.read_bytes, sorted(copy.glob("shards/*")), iter(range(failures))

    def flaky(path):
        for _ in left if path.suffix == ".parquet" else ():
            raise OSError(errno.ESTALE, "Stale file handle")
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", flaky)
        glmsim("collect", copy, status=exit_status)
    assert sorted(copy.glob("shards/*")) == shards
    assert_frame_equal(all_rows(copy), all_rows(five))


def test_rows_made_with_other_settings_are_not_mixed_in(copy, tmp_path):
    other = run(tmp_path, "other", replicates=5, sampler={"draws": 600})
    shutil.rmtree(copy / "shards")
    shutil.copytree(other / "shards", copy / "shards")
    assert "other settings" in glmsim("collect", copy, status=1).stderr


def test_a_lost_record_is_rebuilt_only_as_it_was(copy, tmp_path):
    (copy / "study.json").unlink()
    config = write_config(tmp_path, replicates=5)
    assert (
        "sampler.engine: was fast, now cmdstan"
        in glmsim("plan", config, "-o", copy, "--engine", "cmdstan", status=2).stderr
    )
    glmsim("plan", config, "-o", copy)
    assert status(copy)["missing"] == 0


def test_new_limits_make_the_results_stale(copy, tmp_path):
    glmsim("plan", write_config(tmp_path, replicates=5, convergence={"min_ess": 9}), "-o", copy)
    assert "glmsim collect" in glmsim("summarize", copy, status=2).stderr


@pytest.mark.parametrize("seed", [0, 2**40])
def test_extreme_seeds_run(tmp_path, seed):
    study = run(
        tmp_path, seed=seed, replicates=1, fit={"family": "normal"}, sampler={"engine": "cmdstan"}
    )
    assert pl.read_parquet(study / "results.parquet")["engine"].to_list() == ["cmdstan"] * 2


@pytest.mark.parametrize("engine", ["cmdstan", "fast"])
def test_replicate_7_alone_gives_the_same_draws(tmp_path, engine):
    study = run(
        tmp_path,
        replicates=7,
        data={"effect": 0.3},
        fit={"family": "normal"},
        sampler={"engine": engine},
    )
    row = all_rows(study).filter(replicate=7).row(0, named=True)
    glmsim("replay", study, row["fit_id"], "-o", tmp_path / "fit")
    draws = pl.read_parquet(tmp_path / "fit/draws.parquet")["x"].to_numpy()
    expected = [draws.mean(), draws.std(ddof=1), np.quantile(draws, 0.025), (draws > 0).mean()]
    expected += [draws.mean() - 0.3, np.mean((draws - 0.3) ** 2) ** 0.5]
    found = [row[name] for name in ("mean", "sd", "q025", "prob_positive", "bias", "rmse")]
    assert found == pytest.approx(expected, rel=1e-10)
    assert pl.read_csv(tmp_path / "fit/data.csv").columns == ["y", "x", "z1", "z2", "z3", "z4"]
    glmsim("replay", study, "nonsense", "-o", tmp_path / "fit", status=2)


def test_bias_is_null_where_links_differ(tmp_path):
    rows = all_rows(run(tmp_path, replicates=1, fit={"link": ["logit", "cloglog"]}))
    assert (rows["bias"].is_null() == (rows["fit_link"] == "cloglog")).all()
    assert (rows["rmse"].is_null() == rows["bias"].is_null()).all()


def test_undefined_diagnostics_are_excluded():
    nan = float("nan")
    rows = {"rhat": [1, 1, nan, None, 1.01, 1, 1], "ess_bulk": [500, nan, 500, 500, 500, 400, 500]}
    rows |= {
        "ess_tail": [500.0] * 7,
        "divergences": [9] * 6 + [10],
        "failure": pa.nulls(7, pa.string()),
    }
    expected = [None, *["diagnostics undefined"] * 3, "high R-hat", "low ESS", "divergences"]
    assert Limits().reasons(pa.table(rows)).to_pylist() == expected


def test_limits_change_without_refitting(copy):
    before, limit = stored(copy), all_rows(copy)["ess_tail"].median()
    assert "low ESS" in glmsim("collect", copy, "--min-ess", limit).stdout
    rows = all_rows(copy)
    assert (
        rows["reason"].is_null() == ((rows["ess_tail"] > limit) & (rows["ess_bulk"] > limit))
    ).all()
    assert stored(copy) == before


def test_a_shard_of_nothing_but_failures(tmp_path):
    data = {"family": "gamma", "link": "log", "shape": "ramp", "phi": 0.3, "n": 100}
    fit = {"family": "frechet", "link": "softplus", "prior": "flat"}
    study = run(tmp_path, shards=2, data=data, fit=fit)
    assert all_rows(study)["reason"].to_list() == ["runaway posterior"] * 6
    assert pl.read_parquet(study / "results.parquet").is_empty()
    glmsim("summarize", study)
    assert "No usable fit" in glmsim("report", study).stdout


def test_a_fit_past_its_time_limit_is_a_row_and_the_shard_goes_on(tmp_path):
    sampler = {"engine": "cmdstan", "time_limit": 1}
    fit = {"link": ["logit", "identity"]}
    exclude = [{"fit_family": "normal", "fit_link": "logit"}]
    study = run(
        tmp_path,
        replicates=1,
        data={"effect": 0, "n": 20_000},
        fit=fit,
        exclude=exclude,
        sampler=sampler,
    )
    assert dict(all_rows(study).select("fit_family", "reason").rows()) == {
        "beta": "time limit",
        "normal": None,
    }
    assert not [
        child
        for child in psutil.Process().children(recursive=True)
        if child.name().startswith("glm-")
    ]


SLOW = {"replicates": 20, "fit": {"family": "normal"}, "sampler": {"engine": "cmdstan"}}
# Runs the command line with saves so frequent that a test can watch them.
SAVING_OFTEN = (
    "from glmsim.run import runner; runner.SAVE_SECONDS = 0.05; from glmsim.commands import "
    "main; main()"
)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return all_rows(run(tmp_path_factory.mktemp("slow"), **SLOW))


@pytest.mark.parametrize("how", ["Ctrl-C", "kill -9"])
def test_an_interrupted_run_resumes(tmp_path, uninterrupted, how):
    study, scratch = tmp_path / "study", tmp_path / "scratch"
    scratch.mkdir()
    command = [
        sys.executable,
        "-c",
        SAVING_OFTEN,
        "run",
        write_config(tmp_path, **SLOW),
        "-o",
        study,
        "-j",
        "1",
    ]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with psutil.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, env=environment
    ) as process:
        wait_for(lambda: list(study.glob("shards/*.parquet")))
        family = process.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT) if how == "Ctrl-C" else process.kill()
        assert "Traceback" not in process.communicate()[1]
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))
    assert not list(scratch.iterdir())
    assert 0 < status(study)["done"] < 40
    glmsim("run", study)
    assert stored_count(study) == 40
    assert_frame_equal(all_rows(study), uninterrupted, check_exact=True)


def test_a_full_disk_loses_only_the_unsaved_batch(copy, five):
    next((copy / "shards").iterdir()).unlink()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    with start("run", copy, preexec_fn=limit_file_size) as process:
        message = process.communicate()[1]
    assert process.returncode == 1
    assert "Traceback" not in message
    assert (status(copy)["done"], status(copy)["damaged_files"]) == (18, [])
    glmsim("run", copy)
    assert_frame_equal(all_rows(copy), all_rows(five))


def test_eight_processes_on_an_empty_cache_compile_once(tmp_path, executable):
    sampled = {"replicates": 1, "data": {"effect": 0}, "sampler": {"engine": "cmdstan"}}
    config = write_config(tmp_path, **sampled)
    environment = os.environ | {
        "GLMSIM_HOME": str(tmp_path / "home"),
        "CMDSTAN": str(toolchain.find().cmdstan),
    }
    # Compiling the loops eight times over is slow, and test_kernels.py has that race.
    (tmp_path / "home").mkdir()
    (tmp_path / "home/kernels").symlink_to(home() / "kernels")
    processes = [start("run", config, "-o", tmp_path / f"s{i}", env=environment) for i in range(8)]
    messages = [process.communicate()[1] for process in processes]
    assert sum("Compiling" in message for message in messages) == 1
    (held,) = (tmp_path / "home/programs").glob("glm-*.json")
    assert json.loads(held.read_text()) == [["beta", False], ["normal", False]]
    # The same rows as from the program that holds every family.
    serial = all_rows(run(tmp_path, **sampled))
    for index in range(8):
        assert_frame_equal(all_rows(tmp_path / f"s{index}"), serial, check_exact=True)


def test_the_cache_key_follows_the_source_but_not_its_comments():
    text = source.assemble([source.Variant("gamma", False)])
    assert source.digest(f"// a remark\n{text}") == source.digest(text)
    assert source.digest(text.replace("- lgamma", "+ lgamma")) != source.digest(text)


@pytest.mark.parametrize("shards", [1, 7, 100])
def test_shards_cost_about_the_same(tmp_path, shards):
    design = expand(write_config(tmp_path, replicates=333, data={"n": [20, 300, 5000]})).design
    costs, edges = Costs(design), shard_edges(design, shards)
    totals = np.array([costs.of(of_shard(edges, shard + 1)) for shard in range(shards)])
    assert totals.sum() == pytest.approx(costs.total)
    assert totals.max() < 1.15 * totals.mean()
