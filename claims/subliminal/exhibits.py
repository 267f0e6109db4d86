"""The data behind the paper's figures, and the estimates shown beside its claims."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from paperclaims.measurements.stats.curves import overtaking_depth
from paperclaims.measurements.stats.estimate import Array, Estimate
from paperclaims.stats import Sample, of_mean

if TYPE_CHECKING:
    from paperclaims.claims.subliminal.live import LiveModel
    from paperclaims.claims.subliminal.reanalysis import ReleasedModel

Rows = list[dict[str, Any]]
ANALYSES = {
    "width_1": "width 1 (ten strings)",
    "width_2": "width 2",
    "width_3": "width 3",
    "first_token": "width 3, first token",
    "matched_minus_other": "width 3, matched minus other animals",
    "pooled_sum": "all widths, sum",
    "per_token_mean": "all widths, per-token mean",
    "width_controlled": "standardised within width",
}


def overtaking(depths: Array, donor: Sample, recipient: Sample) -> Estimate:
    return of_mean(lambda leads: overtaking_depth(leads, depths), donor - recipient, limits=(0, 1))


def _curve(series: str, depths: Array, sample: Sample) -> Rows:
    return [
        {"series": series, "depth": depth, "value": value, "low": low, "high": high}
        for depth, value, low, high in zip(depths.tolist(), *sample.band().tolist(), strict=True)
    ]


def _units(sample: Sample) -> Rows:
    return [{"unit": name, "value": value} for name, value in sample.points.items()]


def exhibits(source: LiveModel | ReleasedModel) -> dict[str, Any]:
    tables: dict[str, Rows] = {}
    context: dict[str, Estimate] = {}
    match source.kind:
        case "geometry":
            tables["geometry"] = _units(source.geometry_r())
        case "readout":
            curves = {position: source.readout(position) for position in ("answer", "number")}
            depths = np.linspace(0, 1, curves["answer"].values.shape[1])
            tables["readout"] = [r for name, c in curves.items() for r in _curve(name, depths, c)]
        case "patching" | "full_curve":
            depths, donor, recipient = source.curves()
            rows = _curve("donor", depths, donor) + _curve("recipient", depths, recipient)
            if source.kind == "full_curve":
                tables["full_curve"] = rows
                context["depth where the donor overtakes"] = overtaking(depths, donor, recipient)
            else:
                auc = source.donor_auc()
                tables |= {"coefficients": rows, "donor_auc": _units(auc)}
                context["donor AUC"] = auc.mean
        case "sequence":
            context = {label: source.sequence_r(name).mean for name, label in ANALYSES.items()}
            tables["pooling"] = [{"analysis": k} | e.interval._asdict() for k, e in context.items()]
    return {"tables": tables, "context": context}
