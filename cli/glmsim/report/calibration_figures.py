"""ECDF-difference plots of the truths' ranks."""

import polars as pl

from glmsim.metrics import uniformity
from glmsim.report import style
from glmsim.report.names import model_label, place
from glmsim.report.page import Exhibit
from glmsim.summary.calibration import calibration, ranks
from glmsim.summary.fits import Fits

_MAX_PANELS = 24


def ecdf_differences(fits: Fits) -> list[Exhibit]:
    table, every = calibration(fits).with_row_index("_at"), ranks(fits)
    if table.is_empty():
        return []
    shown = table.sort("p_value").head(_MAX_PANELS).sort("_at")
    figure, axes = style.panels(len(shown), (2.5, 1.8), across=4, sharex=True)
    curves = []
    for ax, entry in zip(axes, shown.iter_rows(named=True), strict=True):
        own, x = every[entry["_at"]][2], uniformity.POINTS
        counts = uniformity.counts_below(own), *uniformity.band(len(own), 0.95)
        difference, lower, upper = (values / len(own) - x for values in counts)
        ax.fill_between(x, lower, upper, color="#dddddd")
        ax.plot(x, difference, color="#332288" if entry["passes"] else "#CC3311")
        truth = f"\n{style.wrap(place(entry, fits.data_factors), 36)}" * bool(fits.data_factors)
        ax.set_title(f"{entry['parameter']}, {style.wrap(model_label(entry), 30)}{truth}", size=8)
        named = {key: entry[key] for key in table.columns[2:-3]}
        curves += [
            named | {"rank": at, "difference": middle, "lower": low, "upper": high}
            for at, middle, low, high in zip(x, difference, lower, upper, strict=True)
        ]
    figure.supxlabel("rank of the truth among the draws", size=10)
    figure.supylabel("ECDF minus uniform", size=10)
    caption = (
        "With the right model and prior, a curve stays wholly inside its band 95 times in 100. "
        "An S shows a posterior that is too narrow or too wide, and an arch a bias. Red curves "
        "fail even after allowing for their number."
    )
    caption += f" These are the worst {len(shown)} of {len(table):,}." * (len(shown) < len(table))
    data = pl.DataFrame(curves, infer_schema_length=None)
    return [Exhibit("calibration", "Calibration", caption, data, figure)]
