"""Changes that a later version might make to the code, as (file, old, new) for `altered`."""

HARMLESS = ("engines/fast/metropolis.py", "_walk", "_step_along")
NEW_SETTING = (
    "engines/draws.py",
    "    chains: int = 2\n",
    "    thin: int = 1\n    chains: int = 2\n",
)
NEW_FIELD = (
    "generators/variables.py",
    "\n    @property\n    def is_parameter",
    "    unit: str | None = None\n\n    @property\n    def is_parameter",
)
NEW_COLUMN = (
    "design/columns.py",
    '    "cpu_seconds": pa.float64(),\n',
    '    "cpu_seconds": pa.float64(),\n    "novelty": pa.float64(),\n',
)
NEW_FAMILY = (
    "distributions/families/__init__.py",
    "    for name in _NAMES\n}\n",
    "    for name in _NAMES\n}\n"
    'FAMILIES["twin"] = type("Twin", (FAMILIES["gamma"],), {"name": "twin"})\n',
)
OTHER_STREAM = ("fitting/fit.py", "stream(*self.names)", "stream(1, *self.names)")
OTHER_DENSITY = (
    "distributions/families/beta.py",
    "return kernel + (",
    "return kernel + 0.03 * a + (",
)
BROKEN_SAMPLER = ("engines/fast/metropolis.py", "(margin > 0)", "(margin > -3)")
SLIPPED_SLICE = (
    "engines/fast/sampler.py",
    "proposed.theta.T.take(kept, axis=1)",
    "proposed.theta.T.take(kept - 1, axis=1)",
)
OTHER_DATA = ("generators/variables.py", "shift = np.zeros(count)", "shift = np.full(count, 1e-5)")
NEW_REVISION = (
    "store/revisions.py",
    "\n\ndef changes_since",
    '\nREVISIONS.append(Revision("beta was mended", lambda model, _: model.family == "beta"))\n'
    "\n\ndef changes_since",
)
