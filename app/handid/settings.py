"""Settings, read from HANDID_* environment variables. docs/configuration.md describes each."""

import os
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path, user_data_path
from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from handid.errors import SetupError
from handid.names import Device

MOST_THREADS_BY_DEFAULT = 16  # each takes connections, of which a PostgreSQL usually has 100


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HANDID_", env_ignore_empty=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("handid"))
    model_dir: Path = Field(default_factory=lambda: user_cache_path("handid"))
    dataset_root: Path | None = None
    database_url: SecretStr | None = None
    postgres_bin: Path | None = None
    admin_key: SecretStr | None = None
    encryption_key: SecretStr | None = None
    device: Device = "auto"
    ray_address: str | None = None
    ray_shards: int = Field(4, ge=1)
    threads: int = Field(default_factory=lambda: min(usable_cores(), MOST_THREADS_BY_DEFAULT), ge=1)
    queue: int = Field(64, ge=0)
    failed_verifies_per_minute: int = Field(10, ge=1)
    identifies_per_minute: int = Field(600, ge=1)


def load_settings(**given: Any) -> Settings:
    """The environment's settings, except for those given here and not None."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        faults = (f"HANDID_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise SetupError(" ".join(faults)) from None
