"""The models that are served, kept in step with their folders."""

import logging
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any
from weakref import ref

from sevscore.artifact.approval import APPROVAL, how_to_approve
from sevscore.artifact.differences import other_meanings
from sevscore.artifact.folder import DEMO_NOTICE, ONNX, SIDECAR
from sevscore.artifact.versions import INDEX, folder_of, read_index
from sevscore.errors import InputError, ModelError, summarise
from sevscore.logs import log
from sevscore.scoring.model import Model
from sevscore.serving.metrics import Tally

# A folder is often replaced by removing it and copying the new one.
SECONDS_BEFORE_WITHDRAWAL = 10


class NotServed(InputError):
    """A request for a model that is not in service. `code` is a fixed word for the cause."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class ServedModel(Model):
    """A model in service, with the count of its patients."""

    shadow: Model | None = None
    """Another version, of the same name, that scores the same patients for the record alone."""

    @cached_property
    def tally(self) -> Tally:
        return Tally(self)


class Registry:
    def __init__(self, root: Path, default: str | None) -> None:
        self._root = root if root.name.strip(".") else root.resolve()
        self._single = _holds_model(root)
        self._stamps: dict[str, object] = {}
        self._last_seen: dict[str, float] = {}
        self.models: dict[str, ServedModel] = {}
        self.failures: dict[str, str] = {}
        """Why a folder's present content is not served."""
        self._shadow_failures: dict[str, str] = {}
        self._tallies: dict[Tally, ref[ServedModel]] = {}
        self.refresh(quietly=True)
        self.default = default or (next(iter(self.models)) if len(self.models) == 1 else None)

    def check(self) -> None:
        """Raise unless there are models, and all is well with them."""
        if self.failures:
            raise ModelError(next(iter(self.failures.values())))
        if not self.models:
            cause = "holds no model that this user can read" if self._root.is_dir() else "is no folder"
            raise ModelError(f"{self._root} {cause}. Give a folder that `sevscore train` wrote, or a folder of those.")
        if self.default and self.default not in self.models:
            raise InputError(f"--default {self.default} is none of the models: {', '.join(self.models)}.")

    def get(self, name: str | None) -> ServedModel:
        if model := self.models.get(name or self.default or ""):
            return model
        loaded = ", ".join(self.models)
        if name:
            raise NotServed("unknown_model", f"No model has that name. Loaded: {loaded}.")
        if self.default:
            raise NotServed("no_model", f"The default model, {self.default}, is gone from its folder.")
        cure = f"Name one in the path, as in /models/NAME/score: {loaded}."
        raise NotServed("no_default_model", f"There is no default model. {cure}")

    def refresh(self, quietly: bool = False) -> None:
        """Load what has changed. It polls, because bind mounts and network volumes send no file events."""
        models, failures, now = dict(self.models), dict(self.failures), monotonic()
        for folder in self._folders():
            name, stamp = folder.name, _stamp(folder)
            self._last_seen[name] = now
            if self._stamps.get(name) == stamp and name not in failures:
                if name in self._shadow_failures:
                    self._follow_shadow(models[name], folder)
                continue
            self._stamps[name] = stamp
            try:
                model = ServedModel.load(folder)
                if model.awaits_approval:
                    # If the folder was swapped while it was read, the approval may only have moved.
                    if name in models and models[name].version == model.version and _stamp(folder) == stamp:
                        del models[name]  # Its approval has been taken back.
                    raise ModelError(f"{folder} is not served. {summarise(model.notices)} {how_to_approve(folder)}")
            except Exception as error:  # No folder, however broken, may keep the others from loading.
                reason = str(error) if isinstance(error, ModelError) else f"{folder} is no usable model: {error!r}"
                if not quietly and failures.get(name) != reason:
                    log("model not loaded", logging.ERROR, model=name, reason=reason, still_serving=name in models)
                failures[name] = reason
                continue
            failures.pop(name, None)
            if name not in models or (models[name].version, models[name].notices) != (model.version, model.notices):
                models[name] = model
                self._tallies[model.tally] = ref(model)
                if not quietly:
                    announce(model)
            self._follow_shadow(models[name], folder)
        for name in [name for name, seen in self._last_seen.items() if now - seen > SECONDS_BEFORE_WITHDRAWAL]:
            del self._last_seen[name], self._stamps[name]
            failures.pop(name, None)
            self._shadow_failures.pop(name, None)
            if models.pop(name, None):
                log("model withdrawn", logging.WARNING, model=name)
        # Replaced whole: this runs in a thread, beside requests that read them.
        self.models, self.failures = dict(sorted(models.items())), failures

    def _follow_shadow(self, model: ServedModel, folder: Path) -> None:
        """Load the folder's shadow. Whatever is wrong with it, the live model is served."""
        try:
            version = read_index(folder).shadow
            if version in (None, model.version):
                model.shadow = None
            elif version and not (model.shadow and model.shadow.version == version):
                model.shadow = _load_shadow(model, folder_of(folder, version))
                log("shadow loaded", model=model.name, version=version)
        except Exception as error:
            model.shadow = None
            reason = str(error) if isinstance(error, ModelError) else repr(error)
            if self._shadow_failures.get(model.name) != reason:
                log("shadow not loaded", logging.ERROR, model=model.name, reason=reason)
            self._shadow_failures[model.name] = reason
        else:
            self._shadow_failures.pop(model.name, None)

    def publish(self) -> None:
        """Bring the metrics up to date, also for a replaced model that some request is still using."""
        for tally, model in list(self._tallies.items()):
            if model() is None:
                self._tallies.pop(tally, None)
            tally.publish()

    def _folders(self) -> list[Path]:
        if self._single:
            return [self._root] if _holds_model(self._root) else []
        with suppress(OSError):
            return [path for path in self._root.iterdir() if not path.name.startswith(".") and _holds_model(path)]
        return []


def announce(model: Model) -> None:
    text = DEMO_NOTICE if model.sidecar.card.demo else summarise(model.notices)
    notice: dict[str, Any] = {"notice": text} if text else {}
    log("model loaded", logging.WARNING if notice else logging.INFO, model=model.name, version=model.version, **notice)


def _load_shadow(live: Model, folder: Path) -> Model:
    shadow = Model.load(folder)
    misread = other_meanings(live.sidecar, shadow.sidecar)
    if misread:
        raise ModelError(f"{folder} would misread what is sent to the live version: {' '.join(misread.values())}")
    shadow.name = live.name
    return shadow


def _holds_model(folder: Path) -> bool:
    return os.path.lexists(folder / SIDECAR) or os.path.lexists(folder / ONNX)


def _stamp(folder: Path) -> object:
    """What changes whenever one of the model's files does."""
    stamps = {}
    for name in SIDECAR, ONNX, APPROVAL, INDEX:
        with suppress(OSError):
            status = (folder / name).stat()
            stamps[name] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return stamps
