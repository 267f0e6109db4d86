"""A run must not turn green because a claim quietly left it."""

import pytest

from paperclaims.fixtures.options import SETUP


def test_suite_reaches_every_claim_that_it_promises(collected, pytestconfig):
    setup = pytestconfig.stash[SETUP]
    listed = setup.suite.claims
    claims = [r for r in collected if r.role == "claim" and (listed is None or r.claim in listed)]
    if not claims:
        pytest.fail("the suite gives no claim a subject. Add [subliminal]", pytrace=False)
    present = {r.key[1:] for r in claims + [r for r in collected if r.role == "control"]}
    if lost := sorted(set(setup.baseline.entries if setup.baseline else ()) - present):
        pytest.fail(
            f"{len(lost)} entries of the baseline are no longer measured, such as {lost[0]}. "
            f"Restore them, or delete their lines from {setup.baseline.path}",
            pytrace=False,
        )
