"""What callers may send. The image routes take the same fields as multipart or as JSON."""

import json
import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from handid.evaluation.options import Options
from handid.limits import MAX_ID_LENGTH, MAX_LIGHTS, MAX_METADATA_BYTES, MAX_METADATA_DEPTH, MAX_TOP_K
from handid.names import DEFAULT_FAR, DEFAULT_FPIR, DEFAULT_GALLERY, Kind, Role, Surface


def _plain_text(text: str) -> str:
    if any(unicodedata.category(letter) in ("Cc", "Cs", "Zl", "Zp") for letter in text):
        raise ValueError("must not hold control characters")
    # Keyboards, spreadsheets and file systems spell the same accent differently.
    return unicodedata.normalize("NFC", text)


def _usable_id(text: str) -> str:
    if text.strip() in ("", ".", ".."):
        raise ValueError("must not be blank, '.' or '..'")
    return text.strip()


def _whole_number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _parsed_if_text(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError("must be valid JSON") from None


def _depth(value: object, allowed: int) -> None:
    if isinstance(value, dict | list):
        if not allowed:
            raise ValueError(f"may be nested {MAX_METADATA_DEPTH} deep")
        for item in value.values() if isinstance(value, dict) else value:
            _depth(item, allowed - 1)


def _storable(metadata: dict[str, Any]) -> dict[str, Any]:
    _depth(metadata, MAX_METADATA_DEPTH)
    try:
        size = len(json.dumps(metadata, ensure_ascii=False, allow_nan=False).encode())
    except ValueError:
        raise ValueError("must hold only finite numbers and valid text") from None
    if size > MAX_METADATA_BYTES:
        raise ValueError(f"may take {MAX_METADATA_BYTES >> 10} KB as JSON")
    return metadata


Text = Annotated[str, Field(max_length=MAX_ID_LENGTH), AfterValidator(_plain_text)]
SubjectId = Annotated[Text, AfterValidator(_usable_id), BeforeValidator(_whole_number_as_text)]
GalleryName = Annotated[str, Field(pattern=r"^\w[\w. -]*$", max_length=64), AfterValidator(_plain_text)]
Rate = Annotated[float, Field(ge=1e-30, le=0.1)]
Metadata = Annotated[dict[str, Any], AfterValidator(_storable), BeforeValidator(_parsed_if_text)]
Lights = Annotated[list[list[float]], Field(max_length=MAX_LIGHTS), BeforeValidator(_parsed_if_text)]


class Strict(BaseModel):
    # A misspelt `gallery` would otherwise enroll someone in the default one.
    model_config = ConfigDict(extra="forbid")


class ImageFields(Strict):
    kind: Kind = "hand"
    lights: Lights | None = Field(
        None, description="3D kinds: [x, y, z] for each image; x right, y up, z to the camera"
    )
    surface: Surface | None = Field(None, description="3D kinds: the one image is a normal map or a depth map")


class InspectFields(ImageFields):
    pictures: bool = Field(True, description="Include pictures of the regions")


class EnrollFields(ImageFields):
    subject_id: SubjectId
    gallery: GalleryName = DEFAULT_GALLERY
    metadata: Metadata | None = Field(None, description="A JSON object; it replaces the subject's metadata")
    new_hand: bool = Field(False, description="The images need not match the subject's others")
    allow_duplicate: bool = Field(False, description="Enroll even if the hand is known under another id")


class MatchFields(ImageFields):
    gallery: GalleryName = DEFAULT_GALLERY
    explain: bool = Field(False, description="Include the blocks that agreed; not for match keys")


class VerifyFields(MatchFields):
    subject_id: SubjectId
    far: Rate | None = Field(None, description="The chance of accepting a stranger; at most the gallery's")


class IdentifyFields(MatchFields):
    top_k: int = Field(5, ge=1, le=MAX_TOP_K)
    fpir: Rate | None = Field(None, description="The chance of naming a stranger; at most the gallery's")


class BenchmarkFields(Options):
    folder: Text | None = Field(None, description="A folder under HANDID_DATASET_ROOT, in place of an archive")


class GalleryRules(Strict):
    far: Rate = DEFAULT_FAR
    fpir: Rate = DEFAULT_FPIR
    retention_days: int | None = Field(None, ge=1, le=36_500, description="Samples older than this are erased")


class NewGallery(GalleryRules):
    name: GalleryName


class NewKey(Strict):
    role: Role
    name: Text = ""
    galleries: list[GalleryName] | None = Field(None, min_length=1, max_length=100, description="Default: all")
