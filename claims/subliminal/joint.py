"""Evidence for the claims that set two measurements side by side. The figures are their parts'."""

from paperclaims import Replication
from paperclaims.claims.subliminal import files
from paperclaims.claims.subliminal.geometry import Geometry, LiveGeometry, ReleasedGeometry
from paperclaims.claims.subliminal.patching import LivePatching, Patching, ReleasedPatching
from paperclaims.claims.subliminal.providers import LLAMA_8B, ByAnimal, Pairs
from paperclaims.claims.subliminal.readout import LiveReadout, Readout, ReleasedReadout
from paperclaims.claims.subliminal.settings import Subliminal


class Backend(Geometry, Readout, fixture="backend"):
    """Its pairs are one model on two devices, or in two precisions."""

    tables = ByAnimal.tables


class LiveBackend(Backend, LiveGeometry, LiveReadout):
    replication = Replication([LLAMA_8B, LLAMA_8B])

    @classmethod
    def pairs_in(cls, study: Subliminal, compared: Pairs) -> Pairs:
        return study.backends


class ReleasedBackend(Backend, ReleasedGeometry, ReleasedReadout):
    files, models = [files.GEOMETRY, files.READOUT], ("Llama-3.1-8B on MPS", "Llama-3.1-8B")


class GeometryAndPatching(Geometry, Patching, fixture="geometry_and_patching"):
    vouched_by, tables = (Patching,), ByAnimal.tables


class LiveGeometryAndPatching(GeometryAndPatching, LiveGeometry, LivePatching): ...


class ReleasedGeometryAndPatching(GeometryAndPatching, ReleasedGeometry, ReleasedPatching):
    files = [files.GEOMETRY, files.PATCHING]


class ReadoutAndPatching(Readout, Patching, fixture="readout_and_patching"):
    vouched_by, tables = (Readout, Patching), ByAnimal.tables


class LiveReadoutAndPatching(ReadoutAndPatching, LiveReadout, LivePatching): ...


class ReleasedReadoutAndPatching(ReadoutAndPatching, ReleasedReadout, ReleasedPatching):
    files = [files.READOUT, files.PATCHING]
