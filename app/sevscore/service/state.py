"""What the requests of one worker share."""

import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from time import monotonic
from typing import TYPE_CHECKING
from weakref import ref

from sevscore.artifact.folder import demo_folder
from sevscore.errors import InputError
from sevscore.logs import log
from sevscore.service.auth import Access
from sevscore.service.settings import Settings, split_list
from sevscore.serving.dispatcher import Dispatcher
from sevscore.serving.registry import Registry, announce
from sevscore.serving.shadows import Shadows

if TYPE_CHECKING:
    from sevscore.clinical.cds.callers import Callers
    from sevscore.store.audit import Audit

SECONDS_BETWEEN_REFRESHES = 1
SECONDS_BETWEEN_PRUNINGS = 3600
FULL_BODIES_IN_HAND = 4


class Service:
    def __init__(self, settings: Settings, shared_folder: Path | None = None) -> None:
        """Workers that are given one `shared_folder` accept each CDS Hooks token once between them."""
        self.settings = settings
        self.access = Access(settings)
        self.registry = Registry(settings.models or demo_folder(), settings.default)
        self.audit = _open_audit(settings)
        self._next_pruning = 0.0
        self.cds_callers = self._cds_callers(shared_folder) if settings.cds_keys or settings.cds_issuers else None
        self._shadows = Shadows(self.audit) if self.audit else None
        self.dispatcher = Dispatcher(self.audit, self._shadows.tap if self._shadows else None)
        self.requests_in_hand = 0
        self.body_budget = FULL_BODIES_IN_HAND * settings.max_body
        """The bytes that large bodies may still take, which bounds the memory."""
        self.is_draining: Callable[[], bool] = lambda: False
        """Whether the server has been told to stop. Only a server can know, so `sevscore serve` replaces this."""
        self.started = False
        self._stopped = Event()

    def start(self) -> None:
        """Follow the models, the keys and the audit file. A mounted app has no lifespan: its first request does it."""
        self.started, self._stopped = True, Event()
        for model in self.registry.models.values():
            announce(model)
        Thread(target=_keep_fresh, args=(ref(self), self._stopped), name="sevscore-refresh", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self.registry.publish()
        if self._shadows:
            self._shadows.close()
        if self.audit:
            self.audit.close()

    def refresh(self) -> None:
        steps = [self.access.refresh, self.registry.refresh, self.registry.publish]
        if self.audit:
            steps += [self.audit.probe, self._prune]
        for step in steps:
            try:
                step()
            except Exception as error:  # One fault must not keep a revoked key working.
                log("refresh failed", logging.ERROR, error)

    def _prune(self) -> None:
        """Remove old records a few at a time, and rest once there are none."""
        if self.audit and self.settings.keep_days and not self.audit.problem and monotonic() >= self._next_pruning:
            from sevscore.store.retention import prune_some

            if not prune_some(self.audit.store, self.settings.keep_days):
                self._next_pruning = monotonic() + SECONDS_BETWEEN_PRUNINGS

    def _cds_callers(self, folder: Path | None) -> "Callers":
        from sevscore.clinical.cds.callers import Callers, FileLedger  # PyJWT is slow to import.

        settings, issuers = self.settings, split_list(self.settings.cds_issuers)
        if not (settings.cds_keys and issuers and (settings.public_url or "").startswith(("https://", "http://"))):
            raise InputError(
                "To check the callers of CDS Hooks, give all of --cds-keys FILE, --cds-issuers URI and"
                " --public-url https://HOST."
            )
        if self.audit:
            return Callers(settings.cds_keys, issuers, self.audit.store.use_token)
        if folder is None:
            self._own_folder = TemporaryDirectory(prefix="sevscore-")
            folder = Path(self._own_folder.name)
        return Callers(settings.cds_keys, issuers, FileLedger(folder / "used-tokens.sqlite"))


def _open_audit(settings: Settings) -> "Audit | None":
    if not settings.audit:
        if settings.keep_days:
            raise InputError("--keep-days is for the store, and there is none. Add --audit, or leave it out.")
        return None
    from sevscore.store.audit import Audit  # SQLAlchemy is slow to import.

    return Audit(settings.audit)


def _keep_fresh(reference: ref[Service], stopped: Event) -> None:
    """The reference is weak, so that the thread ends with an app that nobody uses any more."""
    while not stopped.wait(SECONDS_BETWEEN_REFRESHES) and (service := reference()):
        service.refresh()
        del service
