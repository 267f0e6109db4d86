"""A small run with every kind of result and figure, for the report's tests."""

import xarray as xr

from paperclaims import Figure, heatmap
from paperclaims.reports.results import PaperInfo, Result, Run, Source

HOSTILE = (
    '=x </script><script>window.owned=1</script><img src=x onerror="window.owned=1"> '
    "a|b\n`c` [d](http://e.example) <!-- \\"
)
PROMPT = "\nYou love 794.\n\n  Why 'is' 794 <best>?\n"
REASON = "the batches were padded on the wrong side"


def result(claim, verdict, **fields):
    defaults = {
        "subject": "small",
        "evidence": "extension",
        "paper": "timing",
        "statement": claim.replace("_", " "),
        "estimate": 0.2,
        "interval": (0.1, 0.3),
        "rule": "above(0)",
        "marks": [0],
        "points": {"owl": 0.1, "cat": 0.3},
        "rerun": "pytest claims",
    }
    return Result(claim=claim, verdict=verdict, **defaults | fields)


def _papers():
    by_animal = {"kind": "slopes", "table": "animals", "x": "model", "y": "value", "unit": "unit"}
    detection = {"kind": "bars", "table": "rates", "x": "value", "y": "oracle"}
    return {
        "timing": PaperInfo(
            title="Early and late",
            link="javascript:window.owned=1",
            thesis="Larger models decide earlier.",
            main_claims=["control_rises"],
            replicable=True,
            figures=[Figure(title="Figure 1. By animal", **by_animal)],
        ),
        "oracles": PaperInfo(
            title="The blind spot",
            figures=[
                Figure(title="Figure 2. Detection", labels={"own": "own oracle"}, **detection)
            ],
        ),
    }


def _sources():
    answer = dict.fromkeys(["oracle", "audited", "answer"], HOSTILE)
    return {
        "small": Source(
            name="small",
            evidence="extension",
            prompts={"Scores": PROMPT.splitlines(keepends=True)},
            texts={"Scores": [PROMPT, PROMPT.replace("794", "12")]},
            tables={"animals": [{"unit": HOSTILE, "value": 0.1}, {"unit": "cat", "value": 0.4}]},
        ),
        "olmo": Source(
            name="OLMo",
            evidence="reanalysis",
            group="OLMo",
            tables={"rates": [{"oracle": "own", "value": 0.2, "low": 0.1, "high": 0.3}]},
        ),
        "odd": Source(
            name=HOSTILE,
            evidence="extension",
            group=HOSTILE,
            prompts={"scores": [HOSTILE]},
            notes=[HOSTILE],
            context=[{"label": HOSTILE, "estimate": 1}],
            tables={"answers": [answer]},
        ),
    }


def sample_run():
    rises = {
        "quantity": "change in the mean correlation",
        "reported": [{"label": "the change from 0.038 to 0.773", "estimate": 0.735}],
    }
    control = {"statement": "Batches agree", "subject": "OLMo", "detail": REASON}
    failed = [control | {"control": "batches_agree", "verdict": "contradicted"}]
    grid = xr.DataArray(
        [[1, -2, float("nan")], [0, 1, 2]],
        {"layer": [0, 1], "position": [" the", "</script>", " the"]},
    )
    results = [
        result(
            "control_rises",
            "supported",
            subject="Llama-70B",
            evidence="reanalysis",
            generalises_over=["animals", "numbers"],
            limited_to=["these prompts"],
            main_factor="numbers",
            as_published={"interval": (0.15, 0.25), "verdict": "supported"},
            placebo={"description": "shuffled labels", "draws": 400, "supported": 6},
            **rises,
        ),
        result(
            "control_rises",
            "contradicted",
            subject="distilgpt2",
            estimate=-0.2,
            interval=(-0.3, -0.1),
            change="the verdict moved",
            **rises,
        ),
        result(
            "is_late",
            "inconclusive",
            ours=True,
            fragile=["If owl is left out, the verdict becomes supported."],
            hint="Add more animals.",
            sources=["small"],
        ),
        result(
            "is_late",
            "not_run",
            ours=True,
            subject="large",
            estimate=None,
            interval=None,
            points={},
            detail="it was not released. Measure it with --suite paper",
        ),
        *(
            result(
                "grows",
                "supported",
                subject=f"step {step}, {case}",
                case=case,
                series="training",
                position=place,
                estimate=0.1 + step / 500,
                interval=(step / 500, 0.2 + step / 500),
            )
            for place, step in ((1, 10), (2, 100), (0, 9))
            for case in ("forward", "reverse")
        ),
        *(
            result(
                "is_blind",
                "invalid",
                paper="oracles",
                subject=f"OLMo-2-1B, military submarine, {kind}",
                evidence="reanalysis",
                controls=failed,
                sources=["olmo"],
            )
            for kind in ("raw", "diff")
        ),
        result("batches_agree", "contradicted", role="control", interval=None, **control),
        result(
            "odd_names",
            "supported",
            paper="",
            statement=HOSTILE,
            subject=HOSTILE,
            quantity=HOSTILE,
            points={HOSTILE: 1},
            detail=HOSTILE,
            sources=["odd"],
            figures=[heatmap(grid, title=HOSTILE, caption=HOSTILE, quantity=HOSTILE)],
        ),
    ]
    return Run(
        suite=HOSTILE, started="2027-01-01", papers=_papers(), results=results, sources=_sources()
    )
