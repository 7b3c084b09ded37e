"""A posterior as data for the Stan program."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from glmsim.distributions.links import IDENTITY
from glmsim.distributions.parameters import MU
from glmsim.engines.probe import RADII
from glmsim.engines.proposal import AffineMap
from glmsim.engines.stan.source import KERNEL_CODES, LINK_CODES, Variant
from glmsim.engines.survey import Survey
from glmsim.model.grouped import GroupedLikelihood
from glmsim.model.likelihood import Likelihood
from glmsim.model.posterior import Posterior
from glmsim.numerics.elementary import Array


def stan_data(posterior: Posterior, whitening: AffineMap, found: Survey) -> dict[str, Any]:
    likelihood, layout, prior = posterior.likelihood, posterior.layout, posterior.prior
    family, link, rows, logged = (
        likelihood.family,
        likelihood.link,
        likelihood.rows,
        posterior.logged,
    )
    variant = Variant.of(family, link, len(rows.x) > 1, bool(rows.groups))
    # w = centre + slope·v, where v is z and then the coefficients that are kept positive.
    chart, dimension = posterior.chart, posterior.dimension
    centre = chart[:, logged:] @ whitening.centre[logged:]
    slope = np.hstack([chart[:, logged:] @ whitening.scale[logged:], chart[:, :logged]])

    def affine(name: str, matrix: Array, offset: Array | float = 0.0) -> dict[str, Any]:
        # By column, as JSON cannot give an empty matrix its width.
        flat = (matrix @ slope).ravel(order="F")
        return {
            f"{name}_centre": (matrix @ centre + offset).tolist(),
            f"{name}_slope": flat.tolist(),
        }

    is_atom = family.support(link).is_atom(rows.y)
    order = np.argsort(is_atom, kind="stable")

    def predictor(name: str) -> tuple[Array, Array]:
        block, matrix = layout.blocks[name], np.zeros((len(rows), dimension))
        matrix[:, block.at] = block.basis.q if block.basis else 1.0
        return matrix[order], (rows.offsets.get(name, 0.0) + np.zeros(len(rows)))[order]

    y, trials = (
        np.broadcast_to(v, len(rows))[order] for v in family.stan_response(rows.y, rows.trials)
    )
    eta = predictor(MU)
    if likelihood.is_linear:  # its sufficient statistics
        (fit, squared_error), root = likelihood.least_squares, len(rows) ** 0.5
        y = np.append(root * fit, squared_error**0.5)
        eta = root * np.diag(layout.along(MU, 1.0)), np.zeros(dimension)
    elif variant.family != family.name:
        y, link = link.eta(y), IDENTITY
    if variant.is_varying:
        matrices, offsets = zip(*(predictor(p.name) for p in family.parameters), strict=True)
        u = affine("u", np.vstack(matrices), np.concatenate(offsets))
    else:
        u = affine("u", np.eye(dimension)[layout.mu.stop : layout.spreads.start])

    kernels = [
        term.distribution.kernel if term.distribution else ("flat", ()) for term in prior.terms
    ]
    escape = found.escape.row @ whitening.scale if found.escape else np.zeros(dimension)
    return {
        "variant": variant.code,
        "link": LINK_CODES[link.name],
        "count": len(rows),
        "N": len(y),
        "inside": len(y) - int(is_atom.sum()),
        "y": y.tolist(),
        "trials": trials[: len(y)].tolist(),
        "D": dimension,
        "B": logged,
        "bounded_centre": whitening.centre[:logged].tolist(),
        "bounded_slope": whitening.scale[:logged].ravel(order="F").tolist(),
        **affine("eta", *eta),
        "U": len(u["u_centre"]),
        **u,
        **_groups(likelihood, order, affine),
        "P": len(prior.means),
        **affine("normal", posterior.prior_rows, -prior.means),
        "tilt": (
            posterior.tilt @ slope + np.append(whitening.scale[:logged].sum(0), [0] * logged)
        ).tolist(),
        "T": len(kernels),
        **affine("term", posterior.term_rows),
        "term_link": [LINK_CODES[term.link.name] for term in prior.terms],
        "term_kernel": [KERNEL_CODES[name] for name, _ in kernels],
        "term_arguments": [value for _, given in kernels for value in (*given, 0, 0, 0)[:3]],
        "escape_slope": escape.tolist(),
        "escape_at": found.escape.place - found.escape.row @ whitening.centre
        if found.escape
        else 1,
        "escape_distance": RADII[-1] if posterior.is_improper else 1e150,
    }


def _groups(
    likelihood: Likelihood, order: Array, affine: Callable[..., dict[str, Any]]
) -> dict[str, Any]:
    layout, groups = likelihood.layout, likelihood.rows.groups
    axes, edges, information = np.eye(layout.dimension), np.zeros(1, int), np.zeros(0)
    design, cross = sparse.csr_array((0, 0)), sparse.csr_array((0, 0))
    scores = affine("score", axes[:0])
    if isinstance(likelihood, GroupedLikelihood):
        anchor, edges, design = likelihood.anchor, likelihood.edges, likelihood.design[order]
        scores, information = (
            affine("score", -anchor.pull @ axes[layout.mu], anchor.scores),
            anchor.information,
        )
        cross = sparse.tril((design.T * anchor.weights[order]) @ design, format="csr")
    matrices = {
        f"{name}{part}": values.tolist()
        for name, m in (("design", design), ("cross", cross))
        for part, values in (("", m.data), ("_columns", m.indices + 1), ("_starts", m.indptr + 1))
    }
    return {
        "C": len(edges) - 1,
        "edges": edges.tolist(),
        "earlier": [at for group in groups for at in range(len(group.terms))],
        "sizes": [design.nnz, cross.nnz],
        **matrices,
        **affine("spread", axes[layout.spreads]),
        **scores,
        "information": information.tolist(),
        "writes_effects": int(not likelihood.is_exact),
    }
