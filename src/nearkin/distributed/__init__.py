"""Exact search over Dask arrays."""

from importlib.util import find_spec

if not (find_spec("dask") and find_spec("distributed")):
    raise ModuleNotFoundError(
        'nearkin.distributed needs Dask: run pip install ".[dask]" in a clone of nearkin'
    )

from nearkin.distributed.index import Index

__all__ = ["Index"]
