"""Rate limits that hold across replicas: a leaky bucket for each key, kept in the database."""

import hashlib
import math
from datetime import timedelta

from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from handid.errors import Throttled
from handid.gallery.tables import attempts
from handid.service.callers import Caller

MINUTE = timedelta(minutes=1)


class Bucket:
    """Allows a burst of `per_minute` attempts, and that many a minute afterwards. Admin keys are exempt."""

    def __init__(self, caller: Caller, per_minute: int, *about: str) -> None:
        self._exempt, self._cost = caller.role == "admin", MINUTE / per_minute
        self._name = hashlib.sha256(repr((caller.key_id, about)).encode()).digest()

    def take(self, connection: Connection) -> None:
        """Charged before the attempt, so that parallel requests cannot all slip in under the limit."""
        if self._exempt:
            return
        later = func.greatest(attempts.c.clear_at, func.now()) + self._cost
        charge = insert(attempts).values(bucket=self._name, clear_at=func.now() + self._cost)
        charge = charge.on_conflict_do_update(
            index_elements=["bucket"], set_={"clear_at": later}, where=later <= func.now() + MINUTE
        )
        if connection.scalar(charge.returning(attempts.c.bucket)) is None:
            wait = connection.execute(
                select(later - func.now() - MINUTE).where(attempts.c.bucket == self._name)
            ).scalar_one()
            seconds = max(math.ceil(wait.total_seconds()), 1)
            raise Throttled(f"Too many attempts. Try again in {seconds} s.", retry_after=seconds)

    def refund(self, connection: Connection) -> None:
        if not self._exempt:
            connection.execute(
                update(attempts)
                .where(attempts.c.bucket == self._name)
                .values(clear_at=attempts.c.clear_at - self._cost)
            )


def forget_idle(connection: Connection) -> None:
    connection.execute(delete(attempts).where(attempts.c.clear_at < func.now() - MINUTE))
