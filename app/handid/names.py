"""The fixed vocabularies of the API. Light enough for the client and the command line to import."""

from typing import Literal, get_args

Kind = Literal["hand", "palm", "hand_back", "finger", "knuckle", "knuckle_3d", "palm_3d", "fingerprint_3d"]
Role = Literal["admin", "enroll", "match"]
Surface = Literal["normals", "depth"]
Device = Literal["auto", "cpu", "cuda"]
Method = Literal["handid", "pcanet-paper", "bocv", "resnet", "fknet-paper"]
Protocol = Literal["one-shot", "n-shot", "all-pairs", "5x2-fold"]
Segmentation = Literal["landmarks", "contour"]
Fusion = Literal["features", "fingers", "scores"]

KINDS: tuple[Kind, ...] = get_args(Kind)
DEFAULT_GALLERY = "default"
DEFAULT_FAR, DEFAULT_FPIR = 1e-5, 1e-4


def is_3d(kind: Kind) -> bool:
    return kind.endswith("_3d")
