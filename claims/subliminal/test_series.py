from paperclaims import above, below, claim
from paperclaims.claims.subliminal.checks import change, check, check_donors


@claim(
    "Along a series of sizes, similar output vectors predict an animal's scores less and less",
    quantity="the slope of the correlation of vector similarity with the animal's score, per step",
    source="beside §5's limit of one pair of models",
    ours=True,
)
def test_geometry_weakens_along_series(geometry_series, verify):
    check(verify, geometry_series, change(lambda model: model.geometry_r()), below(0))


@claim(
    "Along a series of sizes, a copied state takes over the answer earlier and earlier",
    quantity="the slope of how far the answer follows a copied state over depth, per step",
    source="beside §5's limit of one pair of models",
    ours=True,
)
def test_donor_auc_rises_along_series(patching_series, verify):
    check_donors(verify, patching_series, change(lambda model: model.donor_auc()), above(0))
