"""Notes the hash and recipe of each file in models/."""

import hashlib
import json
from pathlib import Path


def record(folder: Path, name: str, recipe: str) -> None:
    path = folder / "manifest.json"
    manifest = json.loads(path.read_text()) if path.exists() else {}
    manifest[name] = {"sha256": hashlib.sha256((folder / name).read_bytes()).hexdigest(), "recipe": recipe}
    path.write_text(json.dumps(manifest, indent=2, sort_keys=True) + "\n")
