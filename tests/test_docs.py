"""The docs, the help and the built package, used as a newcomer would use them."""

import os
import re
import site
import subprocess
import sys
from pathlib import Path

import pytest

from glmsim.cluster.profile import Profile
from glmsim.commands import main
from glmsim.config import schema
from glmsim.design.columns import OPTIONAL_TRUTHS, row_schema
from glmsim.distributions.families import FAMILIES
from glmsim.fitting.metrics import METRICS
from helpers import ROOT, glmsim

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_page(name, folder):
    """Run a page's sh and python blocks in order. One that begins '# FILE' is saved."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    output = ""
    for language, code in BLOCK.findall((ROOT / "docs" / name).read_text()):
        if file := re.match(r"(?:#|//) (\S+\.(?:yaml|py|stan))\n", code):
            (folder / file[1]).write_text(code)
        elif language in ("sh", "python"):
            command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
            result = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True
            )
            assert result.returncode == 0, code + result.stderr
            output += result.stdout
    return output


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("guide-paper.md", "Kept 3,4"),
        ("guide-own-study.md", "too high"),
        ("guide-own-data.md", "For 80% power"),
        ("guide-trial-size.md", "reaches its target of 80%"),
        ("guide-own-model.md", "robust (nu=4)"),
        ("guide-cluster-trial.md", "For 80% power, normal:identity (y ~ x + (1 | clinic)) needs"),
        ("python.md", "elpd_loo"),
    ],
)
def test_guides_run_as_written(tmp_path, page, expected):
    assert expected in run_page(page, tmp_path)


def test_the_family_guide_shows_the_real_files():
    blocks = [code for _, code in BLOCK.findall((ROOT / "docs/adding-a-family.md").read_text())]
    sources = [
        p
        for p in [*ROOT.glob("cli/**/*.py"), *ROOT.glob("stan_models/**/*.stan")]
        if "resources" not in p.parts and p.name != "revisions.py"
    ]
    mentions = {
        p.name: p.read_text()
        for p in sources
        if re.search("inverse_?gaussian", p.read_text(), re.I)
    }
    assert set(mentions) == {
        "inverse_gaussian.py",
        "inverse_gaussian.stan",
        "__init__.py",
    }
    real = {line.strip() for text in mentions.values() for line in text.splitlines()}
    shown = {line.strip() for code in blocks[:-1] for line in code.splitlines()}
    assert shown <= real
    assert {line for line in real if re.search("inverse_?gaussian", line, re.I)} <= shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_reference_pages_are_complete():
    sections = [
        schema.Config,
        schema.Data,
        schema.Fit,
        schema.Sampler,
        schema.Convergence,
        schema.Variable,
        schema.GroupSection,
        schema.GeneratorSection,
        schema.MethodSection,
    ]
    for page, names in {
        "config.md": [name for section in sections for name in section.model_fields],
        "cluster.md": Profile.model_fields,
        "families.md": FAMILIES,
        "output.md": [*row_schema({}, METRICS).names, *OPTIONAL_TRUTHS],
    }.items():
        text = (ROOT / "docs" / page).read_text()
        for more in ("own-code.md", "groups.md") if page == "config.md" else ():
            text += (ROOT / "docs" / more).read_text()
        assert [name for name in names if f"`{name}`" not in text] == [], page


@pytest.mark.parametrize("command", main.commands)
def test_every_help_has_an_example(command):
    assert f"glmsim {command}" in glmsim(command, "--help").stdout.partition("Example")[2]


def test_help_loads_no_heavy_library():
    code = "import sys, glmsim.commands; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert not {"numpy", "polars", "pyarrow", "pydantic"} & set(loaded.split())


@pytest.mark.parametrize(
    "template",
    [path.stem for path in sorted(ROOT.glob("configs/*.yaml")) if path.stem != "defaults"],
)
def test_templates_plan_and_are_never_overwritten(tmp_path, template):
    glmsim("init", template, "-o", tmp_path / "c.yaml")
    glmsim("plan", tmp_path / "c.yaml", "-o", tmp_path / "study")
    assert "exists" in glmsim("init", template, "-o", tmp_path / "c.yaml", status=2).stderr


def test_the_wheel_works_outside_the_checkout(tmp_path):
    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    python = tmp_path / "env/bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        *tmp_path.glob("*.whl"),
    )
    # The dependencies are borrowed. Their folder's own .pth files, and so the checkout, are not.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    assert str(packages) in run(python, "-c", "import glmsim; print(glmsim.__file__)")
    command = tmp_path / "env/bin/glmsim"
    run(command, "init")
    run(command, "init", "generic")
    run(command, "run", "demo.yaml", "-o", "study", "--replicates", "1")
    run(command, "report", "study")
    assert "Findings" in (tmp_path / "study/report.html").read_text()
