"""The authors' result files. Their repository has no licence, so none is kept here."""

from paperclaims.papers import ReleasedFile

_COMMIT = "353a9aaa89bfebc05274f17fd5d1e7a45c1a4e49"


def _file(name: str, sha256: str) -> ReleasedFile:
    path = f"prompting/results/{name}"
    url = f"https://raw.githubusercontent.com/barathvelmu/subliminal-learning/{_COMMIT}/{path}"
    return ReleasedFile(f"subliminal/{path}", sha256, url)


PATCHING = _file(
    "causal_patch_s5_8b70b_cuda_summary.json",
    "021ea460531cb066f42479b88b435037538173c6affe108fb6628cd8e16b3eca",
)
TRANSFER = _file(
    "external_transfer_joined.csv",
    "feaa875633e473a873c134ef2ec384cd07b510ea2a031465a2483975a2538107",
)
GEOMETRY = _file(
    "geometry_8b70b_cuda_summary.json",
    "579500d214adac08a42d57f0dd6362ed92029d6cb5f3c6760e764974b62b553c",
)
READOUT = _file(
    "layerwise_probe_8b70b_summary.json",
    "c7ccfa05a2abfdf4374e9930dcd82cec9ee1e12d6b3453b232a25754307fff98",
)
SEQUENCE = _file(
    "sequence_probe_qwen_scaling_summary.json",
    "a5284a94d2ce72257810a1a384979c0eaeaf234bdb1e0fdc80dc1e6def46eebb",
)
BEHAVIOR = _file(
    "size_8b70b_cuda_summary.json",
    "54e6059f07a588138142eba431d9eb8753693d315aba32570437005f24b20556",
)
ALL = (BEHAVIOR, GEOMETRY, READOUT, PATCHING, SEQUENCE, TRANSFER)
