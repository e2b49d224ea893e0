"""The registry, and what each op computes: a file for each family."""

import importlib
import pkgutil

# Importing a family registers its ops.
for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
