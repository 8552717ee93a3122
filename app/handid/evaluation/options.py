"""What a benchmark is asked to do. The command line and the jobs both fill this in."""

from pydantic import BaseModel, ConfigDict, Field

from handid.names import Fusion, Kind, Method, Protocol, Segmentation


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kind: Kind = "hand"
    method: list[Method] = Field(
        ["handid"], min_length=1, max_length=5, description="Several are compared side by side"
    )
    protocol: Protocol = "one-shot"
    shots: int = Field(3, ge=1, le=100, description="Images enrolled for each identity under n-shot")
    pattern: str | None = Field(
        None,
        max_length=200,
        pattern=r"^[^\x00]*$",
        description="tongji, iitd, casia, polyu-fkp, or like {identity}_*.jpg",
    )
    identities: int | None = Field(None, ge=2, description="Use only the first so many")
    segmentation: Segmentation | None = Field(None, description="Default: contour for pcanet-paper, else landmarks")
    fusion: Fusion = Field("features", description="Which of pcanet-paper's fusions is the headline")
    epochs: int = Field(40, ge=1, le=1000, description="Of fknet-paper's training")
    alignment: bool = Field(True, description="fknet-paper's alignment")
    multiscale: bool = Field(True, description="fknet-paper's stack of three scales")
