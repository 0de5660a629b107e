"""The form in which every trained thing travels from a trainer, through a bundle, to the code that runs it."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamd.errors import BundleError


@dataclass(frozen=True)
class Part:
    """Plain data, so nothing is ever pickled.

    `kind` names the class that runs it, in that class's registry. `settings` is JSON, `graphs` are
    serialised ONNX models, and `parts` are the parts of a composite.
    """

    kind: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    graphs: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    tables: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    parts: Mapping[str, "Part"] = field(default_factory=dict)

    def build(self, registry: Mapping[str, str]) -> Any:
        """The object that runs this part. A registry maps kinds to "module:Class", imported only when needed."""
        if self.kind not in registry:
            raise BundleError(f"the bundle holds a {self.kind!r}, but this release runs only {', '.join(registry)}")
        return pkgutil.resolve_name(registry[self.kind])(self)
