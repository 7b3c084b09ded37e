"""Send a posterior to the engine that was asked for, and on to CmdStan if that one gives up."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from glmsim.engines import cmdstan, fast
from glmsim.engines.draws import Draws, Settings
from glmsim.engines.survey import survey
from glmsim.model.numerics import quiet
from glmsim.model.posterior import Posterior


@quiet
def sample(
    posterior: Posterior,
    settings: Settings,
    watched: Sequence[int],
    rng: np.random.Generator,
    executable: Path,
) -> Draws:
    """Raises FitError where there are no draws to give."""
    found = survey(posterior)
    if settings.engine == "fast" and (
        draws := fast.sample(posterior, found, settings, watched, rng)
    ):
        return draws
    return cmdstan.sample(posterior, found, settings, watched, rng, executable)
