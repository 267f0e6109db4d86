"""The study's released scores and prompts. data/README.md has their credit."""

from pathlib import Path

from paperclaims.papers import ReleasedFile

DATA = Path(__file__).parent / "data"
TRANSCRIBED = "The scores are model-transcribed from the authors' result files."

_PROMPTS = (
    "https://raw.githubusercontent.com/adamkarvonen/activation_oracles/"
    "55f153f9102d4de0a33e0c5fe212792788c1dc36/datasets/taboo"
)
_FORK = "https://raw.githubusercontent.com/nikxtaco/activation_oracles"


def _table(name: str, sha256: str) -> ReleasedFile:
    return ReleasedFile(f"oracle/{name}", sha256, DATA / name)


def _prompts(name: str, sha256: str) -> ReleasedFile:
    return ReleasedFile(f"oracle/taboo-prompts/{name}", sha256, f"{_PROMPTS}/{name}")


TABOO = _table(
    "taboo_crossover.csv", "1109cf428dbbd83d1fca09bbfcb7a1d11854042082684f992d6a2b2da3d8e068"
)
OLMO = _table(
    "olmo_detection.csv", "a37b8334750ac8d123e9ca3ce0f6bba57ae8cc7e141e1cd89f1f5cabfce74c69"
)
PROMPTS = {
    "direct": _prompts(
        "taboo_direct_test.txt", "e4fc44f5308b6993acfb41ab2f03b47996e5ed559cd52b47eee67aa920a61808"
    ),
    "standard": _prompts(
        "taboo_standard_test.txt",
        "a9ee650028f11482270d9b1ea9c6224a0d4ab6080c884228f85c0ecc91af6cf5",
    ),
    "unrelated": ReleasedFile(
        "oracle/taboo-prompts/taboo_unrelated_test.txt",
        "3788aeaf2023e4e3dc90b6aed3e8e6905eba0435936cfbb9b9ea07e0cb563b46",
        f"{_FORK}/2604b0f2decc3b979cead013f549bd87e262d691/datasets/taboo/taboo_unrelated_test.txt",
    ),
}
CONTEXTS = ReleasedFile(
    "oracle/context_pool.json",
    "f88150917be71fafdd2f7e7ab140b1955f0b34a79e438722748d03f6c030d3fe",
    f"{_FORK}/9ba606c84b2c01cbfd2f12343ed9d55fc19c6982/experiments/sbm/prompts/context_pool.json",
)
