from collections import defaultdict

import pytest

import golden
from glmsim.design.columns import FINGERPRINT
from glmsim.fitting.metrics import metric_columns
from glmsim.plan.expand import expand
from glmsim.run import agreement
from helpers import PAIRS

# Chains may take another path on another CPU. A measure that is not listed agrees to 0.02.
TOLERANCES = dict.fromkeys(("log_likelihood", "df", "aic", "bic"), 0.01) | {"loo_max_k": 0.6}
TOLERANCES |= dict.fromkeys(("dic", "pd", "waic", "p_waic", "waic1", "p_waic1"), 1.5)
TOLERANCES |= dict.fromkeys(("elpd_loo", "elpd_loo_se", "p_loo"), 1.5)


@pytest.mark.parametrize(("name", "engine"), golden.SETS)
def test_results_change_only_with_a_revision(name, engine):
    design, now = golden.redo(name, engine)
    then = golden.stored(name, engine, design)
    assert now.keys() == then.keys(), "after a new model or revision, run: make golden"
    by_model = defaultdict(list)
    for key, row in now.items():
        stored, label = then[key], f"{row['fit_family']}:{row['fit_link']} {row['prior']}"
        assert row[FINGERPRINT] == pytest.approx(stored[FINGERPRINT], abs=1e-9), key
        assert row.get("failure") == stored["failure"], label
        if agreement.has_converged(stored):
            by_model[label].append((stored, row))
            for measure in metric_columns(design.metrics):
                tolerance = TOLERANCES.get(measure, 0.02)
                # Past k = 1, one row's weight has no mean, and so the criteria have no right value.
                if (stored.get("loo_max_k") or 0) <= 1 or tolerance <= 0.1:
                    close = pytest.approx(stored[measure], abs=tolerance)
                    assert row.get(measure) == close, (label, measure)
    assert agreement.disagreeing(by_model) == [], "a deliberate change needs a revision"


def test_every_model_has_golden_rows_and_data():
    designs = [expand(path).design for path in golden.FOLDER.glob("*.yaml")]
    assert {(m.family, m.link) for d in designs for m in d.models.values()} == set(PAIRS)
    assert {(c.family, c.link) for d in designs for c in d.conditions} == set(PAIRS)
