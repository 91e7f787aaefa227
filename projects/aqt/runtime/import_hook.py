"""Runs a function before or after a module is imported, without importing that module."""

import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[], None]


class _ThreadState(threading.local):
    is_importing = False  # whether one of the watched packages' modules is half executed


class ImportHook:
    """A finder on `sys.meta_path` that loads every module as usual, and calls each action once.

    An action in `after` waits until no module of `packages` is half executed. It may therefore import any of them,
    even the one that caused the import.

    Args:
        packages: the top-level packages to watch. They include those of all modules in `before` and `after`.
        before: by a module's name, what to call before that module is executed.
        after: by a module's name, what to call once that module is imported.
    """

    def __init__(self, packages: Collection[str], before: Mapping[str, Action], after: Mapping[str, Action]) -> None:
        self._packages = packages
        self._before, self._after = dict(before), dict(after)
        self._thread = _ThreadState()

    def install(self) -> None:
        """Start watching, and call the actions of the modules that are imported already."""
        sys.meta_path.insert(0, self)
        self._thread.is_importing = True
        try:
            self._call_due_actions()
        finally:
            self._thread.is_importing = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """The spec that the later finders give for a watched module, with a loader that reports to this hook."""
        if not (self._before or self._after) or name.partition(".")[0] not in self._packages:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                if spec.loader is not None:  # A namespace package has none, and executes nothing.
                    spec.loader = _ReportingLoader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None

    def execute(self, module: ModuleType, loader: Any) -> None:
        """Execute `module` with its own loader, between the actions that are due."""
        is_outermost = not self._thread.is_importing
        self._thread.is_importing = True
        try:
            action = self._before.pop(module.__name__, None)
            if action:
                action()
            loader.exec_module(module)
            if is_outermost:
                self._call_due_actions()
        finally:
            self._thread.is_importing = not is_outermost

    def _call_due_actions(self) -> None:
        while True:  # One action's imports can make another due.
            due = _take_due(self._before) or _take_due(self._after)
            if due is None:
                return
            due()


def _take_due(actions: dict[str, Action]) -> Action | None:
    """Remove and return the first action whose module is imported."""
    for name in list(actions):
        if sys.modules.get(name) is not None:
            return actions.pop(name, None)
    return None


class _ReportingLoader:
    """Stands in for a module's loader until the module is executed."""

    def __init__(self, loader: Any, hook: ImportHook) -> None:
        self._loader, self._hook = loader, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._hook.execute(module, self._loader)
