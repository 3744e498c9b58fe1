"""Download weights by URL, into the cache that PyTorch uses."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import urllib.parse
import urllib.request
from typing import Any

from rushlight import serialization
from rushlight._core.files import replacing

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir"]

_folder: str | None = None


def get_dir() -> str:
    """Return the cache folder: that of ``set_dir``, or ``hub`` in ``TORCH_HOME``."""
    caches = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    home = os.environ.get("TORCH_HOME", os.path.join(caches, "torch"))
    return _folder or os.path.join(os.path.expanduser(home), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Choose the cache folder."""
    global _folder
    _folder = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: str, hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Save what is at ``url``, if it arrives whole and its SHA-256 starts with ``hash_prefix``."""
    digest, received = hashlib.sha256(), 0
    request = urllib.request.Request(url, headers={"User-Agent": "rushlight"})
    with urllib.request.urlopen(request) as reply, replacing(os.path.expanduser(dst)) as file:
        while piece := reply.read(1 << 20):
            digest.update(piece)
            received += file.write(piece)
        if received < int(reply.headers.get("Content-Length", 0)):
            raise RuntimeError(f"the download of {url} stopped after {received} bytes")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f"{url} has the hash {digest.hexdigest()}, not {hash_prefix}...")


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Load a checkpoint, downloading it the first time.

    With ``check_hash``, a name such as ``model-1a2b3c4d.pth`` gives the start of its SHA-256.
    """
    folder = os.path.join(get_dir(), "checkpoints") if model_dir is None else model_dir
    name = file_name or os.path.basename(urllib.parse.urlparse(url).path)
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        os.makedirs(folder, exist_ok=True)
        if progress:
            print(f"Downloading {url} to {path}", file=sys.stderr)
        named = re.search(r"-([0-9a-f]+)\.", name) if check_hash else None
        download_url_to_file(url, path, named[1] if named else None)
    return serialization.load(path, map_location, weights_only=weights_only)
