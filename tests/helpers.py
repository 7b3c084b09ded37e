import csv
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from glmsim import open_study
from glmsim.commands import main
from glmsim.config.fields import distribution
from glmsim.distributions.families import FAMILIES
from glmsim.distributions.links import LINKS
from glmsim.distributions.support import POSITIVE, REAL, UNIT
from glmsim.engines import dispatch
from glmsim.engines.draws import Settings
from glmsim.formula.frame import Frame
from glmsim.formula.parse import parse_formula
from glmsim.model.assemble import assemble
from glmsim.model.model import Model
from glmsim.model.prior_spec import FLAT, PriorSpec
from glmsim.plan.expand import expand
from glmsim.report.wording import sentences
from glmsim.summary.findings import Findings

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT / "tests/reference"
PAIRS = [(name, link) for name, family in FAMILIES.items() for link in family.links()]
CONTINUOUS = [
    (name, link)
    for name, link in PAIRS
    if not ((support := FAMILIES[name].support(LINKS[link])).is_discrete or support.atoms)
]
GLMSIM = [sys.executable, "-m", "glmsim"]


def reference(name):
    with (REFERENCE / name).open() as file:
        return list(csv.DictReader(file))


def real_data(name):
    path = Path(os.environ.get("GLMSIM_TEST_DATA", "not set")) / name
    if os.environ.get("CI") and path.parent.is_dir() and not path.exists():
        pytest.fail(f"{path.parent} lacks {name}")
    if not path.exists():
        pytest.skip(f"{name} is not ours to ship; set GLMSIM_TEST_DATA to a folder that has it")
    return path


def system_program(*names):
    """The path of the first that is installed. CI must have one; elsewhere the test is skipped."""
    folders = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    for name in names:
        if path := shutil.which(name, path=folders):
            return path
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    stop(f"{names[0]} is not installed; .ci/run lists the packages")


def close(expected, tolerance):
    return pytest.approx(expected, rel=tolerance, abs=tolerance)


def from_reference(row):
    family = FAMILIES[row["family"]]
    if row["link"]:
        return family(LINKS[row["link"]], float(row["mu"]), float(row["phi"]))
    link = LINKS[{UNIT: "logit", POSITIVE: "log", REAL: "identity"}[family.fixed_support]]
    return family(link, link.eta(np.float64(row["mu"])), float(row["phi"]))


def true_values(family, link):
    """Of a member of the family that is neither very narrow nor piled on a boundary."""
    phi = {"simplex": 1.5, "transformed_normal": 0.4, "normal": 0.1, "gompertz": 0.8}
    phi |= {"hurdle_lognormal": 0.4, "student": 0.3, "negative_binomial": 2}
    phi |= {"zero_inflated_negative_binomial": 2, "beta_binomial": 4}
    location = 0.4 if LINKS[link].support == UNIT else 0.25 if link == "inverse" else 2.0
    values = {"location": location, "phi": phi.get(family, 6), "zi": 0.3, "nu": 4.0, "trials": 12.0}
    values |= {"thresholds": [-1.2, -0.3, 0.4, 1.0], "cutpoints": [-2.0, 1.5]}
    return {name: values[name] for name in FAMILIES[family].true_values()}


def typical(family, link, shift=0.0, **shifts):
    truth = true_values(family, link)
    for name in ("thresholds", "cutpoints"):
        truth |= {f"{name}[{at}]": value for at, value in enumerate(truth.pop(name, []), 1)}
    return FAMILIES[family].from_truth(LINKS[link], truth, {"mu": shift} | shifts)


def simulated(family, link, n=100, seed=1):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(0, 0.5, (2, n))
    member = typical(family, link, 0.3 * x - 0.4 * z)
    trials = {"trials": np.full(n, member.trials)} if member.has_trials else {}
    return {"y": member.sample(rng), "x": x, "z": z} | trials


def posterior_of(family, link, table, formula="y ~ x + z", prior=FLAT):
    model = Model(family, link, parse_formula(formula), prior)
    return assemble(model, Frame(model.formula, table)).posterior


def stated(base="flat", **priors):
    return PriorSpec("own", base, {name: distribution(text) for name, text in priors.items()})


def sample(posterior, executable, seed=1, watched=(1,), **settings):
    rng = np.random.default_rng(seed)
    return dispatch.sample(posterior, Settings(**settings), watched, rng, lambda: executable)


def study_of(folder, config, *options):
    """Run a config, given as text, a file, or the name of one in tests/cases."""
    if isinstance(config, str) and "\n" in config:
        (folder / "config.yaml").write_text(textwrap.dedent(config))
        config = folder / "config.yaml"
    glmsim("run", ROOT / "tests/cases" / config, "-o", folder / "study", *options)
    return open_study(folder / "study")


def design_of(folder, **config):
    YAML(typ="safe").dump({"sampler": {"engine": "fast"}} | config, folder / "c.yaml")
    return expand(folder / "c.yaml").design


def as_r_names(name):
    """A term's name here, as R's packages spell it."""
    name = re.sub(r"C\((\w+)\)", r"\1", name).replace("Intercept", "(Intercept)")
    return re.sub(r"\[T\.(.*?)\]", r"\1", name).replace(" ", "")


def findings_of(study, **view):
    return " ".join(sentences(Findings.of(study._view("fit", view))))


def is_near(row, name, expected, errors=3.3):
    """Within that many binomial SEs of the expected rate."""
    used = row[{"fpr95": "fpr_used", "coverage": "estimates_used"}.get(name, "tpr_used")]
    return abs(row[name] - expected) < errors * (expected * (1 - expected) / used) ** 0.5


def glmsim(*arguments, status=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def status(study):
    return json.loads(glmsim("status", study, "--json").stdout)


def start(*arguments, **options):
    command = [*GLMSIM, *map(str, arguments)]
    return subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


def write_config(folder, **changes):
    """A small study. A mapping is merged into its section; anything else replaces the key."""
    config = {
        "seed": 7,
        "replicates": 3,
        "data": {"family": "beta", "link": "logit", "shape": "symmetric", "n": 40},
        "fit": {"family": ["beta", "normal"], "link": "logit", "formula": "y ~ x + z1 + z2"},
        "sampler": {"engine": "fast"},
    }
    for key, value in changes.items():
        config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
    path = folder / "study.yaml"
    YAML(typ="safe").dump(config, path)
    return path


def all_rows(study):
    """Every collected row, without the one column that may differ between runs."""
    parts = [pl.read_parquet(study / f"{name}.parquet") for name in ("results", "excluded")]
    return pl.concat(parts, how="diagonal").drop("cpu_seconds").sort("fit_id")


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def stored_copy(name, folder):
    """A copy of a study that a released version stored, with its config beside it."""
    return shutil.copytree(ROOT / "tests/stored" / name, folder / name) / "study"


def altered(folder, *edits):
    """Another glmsim: a copy of this one with (file, old, new) edits. Returns its environment."""
    package = folder / "altered/glmsim"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "cli/glmsim", package)
    for name, old, new in edits:
        text = (package / name).read_text()
        assert old in text, name
        (package / name).write_text(text.replace(old, new))
    return os.environ | {"PYTHONPATH": str(package.parent)}


def command(*arguments, status=0, before=(), **options):
    """Like `glmsim`, in a process of its own. Returns all that it printed."""
    result = subprocess.run(
        [*before, *GLMSIM, *map(str, arguments)], capture_output=True, text=True, **options
    )
    output = result.stdout + result.stderr
    assert (result.returncode, "Traceback" in output) == (status, False), output
    return output


def measured(*arguments, status=0):
    """What a command printed, and the peak of its largest process in MB."""
    code = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024, file=sys.stderr); "
        "sys.exit(status)"
    )
    output = command(*arguments, status=status, before=[sys.executable, "-c", code], timeout=300)
    return output, int(output.split()[-1])
