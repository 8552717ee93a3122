"""AES-256-GCM for everything biometric, under keys that the database never sees."""

import base64
import hashlib
import logging
import os
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import Connection, insert, select

from handid import private_files
from handid.errors import SetupError, Tampered
from handid.gallery.database import take_turns
from handid.gallery.tables import encryption_keys
from handid.settings import Settings

log = logging.getLogger(__name__)
FINGERPRINT_BYTES, NONCE_BYTES = 8, 12


def new_key() -> str:
    return base64.b64encode(os.urandom(32)).decode()


def sample_place(gallery: UUID, subject_id: str, sample: UUID, kind: str) -> bytes:
    """What a sample's values are bound to, so that they cannot be moved to another row or person."""
    return b"%b%b%b\0%b\0" % (gallery.bytes, sample.bytes, kind.encode(), subject_id.encode())


class Vault:
    def __init__(self, settings: Settings) -> None:
        self._given = settings.encryption_key
        self.key_file = None if self._given else settings.data_dir / "encryption.key"
        self._ciphers = self._load()

    def start(self, connection: Connection) -> None:
        """Give a new database its key, and check that we hold every key that an old one needs."""
        take_turns(connection, "first encryption key")
        needed = connection.scalars(select(encryption_keys.c.fingerprint)).all()
        if not needed:
            if not self._load():
                self.add_key()
                log.warning(
                    "Made the encryption key %s. Keep a copy: the data cannot be read without it.", self.key_file
                )
            connection.execute(insert(encryption_keys).values(fingerprint=self.newest(), active=True))
        for fingerprint in needed:
            self.cipher(fingerprint)

    def add_key(self) -> None:
        self.adopt([new_key()])

    def adopt(self, keys: list[str]) -> None:
        """Put keys at the top of the key file. None is ever taken out, since a backup may need it."""
        if self.key_file is None:
            raise SetupError("HANDID_ENCRYPTION_KEY is set, so the key belongs there and not in a file.")
        self._ciphers_of(keys)
        private_files.write_text(self.key_file, "\n".join(dict.fromkeys([*keys, *self._texts()])) + "\n")

    def newest(self) -> bytes:
        return next(iter(self._load()))

    def sealing_key(self, connection: Connection) -> bytes:
        """The fingerprint to seal with in this transaction. A rotation waits until the transaction ends."""
        take_turns(connection, "encryption", shared=True)
        return bytes(
            connection.execute(select(encryption_keys.c.fingerprint).where(encryption_keys.c.active)).scalar_one()
        )

    def seal(self, fingerprint: bytes, data: bytes, place: bytes) -> bytes:
        nonce = os.urandom(NONCE_BYTES)
        return fingerprint + nonce + self.cipher(fingerprint).encrypt(nonce, data, place)

    def open(self, sealed: bytes, place: bytes) -> bytes:
        body = FINGERPRINT_BYTES + NONCE_BYTES
        try:
            return self.cipher(sealed[:FINGERPRINT_BYTES]).decrypt(sealed[FINGERPRINT_BYTES:body], sealed[body:], place)
        except (InvalidTag, ValueError):
            raise Tampered(
                "Stored data fails its integrity check: it was damaged or moved. Restore a backup."
            ) from None

    def cipher(self, fingerprint: bytes) -> AESGCM:
        if fingerprint not in self._ciphers:
            self._ciphers = self._load()  # a rotation may have added it
        if fingerprint not in self._ciphers:
            raise SetupError(
                f"The encryption key that the data was written with (fingerprint {fingerprint.hex()}) is not in "
                f"{self.key_file or 'HANDID_ENCRYPTION_KEY'}. Put it there."
            )
        return self._ciphers[fingerprint]

    def _texts(self) -> list[str]:
        if self._given:
            return self._given.get_secret_value().replace(",", " ").split()
        return self.key_file.read_text(errors="replace").split() if self.key_file and self.key_file.exists() else []

    def _load(self) -> dict[bytes, AESGCM]:
        return self._ciphers_of(self._texts())

    def _ciphers_of(self, texts: list[str]) -> dict[bytes, AESGCM]:
        try:
            keys = [base64.urlsafe_b64decode(text) for text in texts]
        except ValueError:
            keys = [b""]
        if any(len(key) != 32 for key in keys):
            raise SetupError(
                f"{self.key_file or 'HANDID_ENCRYPTION_KEY'} must hold an encryption key of 32 bytes in base64. "
                "`handid keys new-encryption-key` prints one."
            )
        return {hashlib.sha256(b"handid fingerprint" + key).digest()[:FINGERPRINT_BYTES]: AESGCM(key) for key in keys}
