"""Controls on the engine. They gate every claim that is measured live."""

from paperclaims import Fact, control, holds


@control("The sweep equals a plain forward pass")
def test_sweep_equals_plain_pass(measured, verify):
    verify(measured.plain_pass_agreement(), holds)


@control("Rounding noise is under a twentieth of the spread across prompts")
def test_rounding_noise_is_small(measured, verify):
    share = measured.rounding_noise()
    verify(Fact(share < 0.05, share, f"noise is {share:.1e} of the spread", is_noise=True), holds)
