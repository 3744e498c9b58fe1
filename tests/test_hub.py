import hashlib
import os

import pytest

import rushlight as rl


def test_weights_are_fetched_once_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    rl.save({"w": rl.ones(2)}, tmp_path / "x")
    digest = hashlib.sha256((tmp_path / "x").read_bytes()).hexdigest()
    wrong = (tmp_path / "x").rename(tmp_path / "net-00000000.pth")
    with pytest.raises(RuntimeError, match="has the hash"):
        rl.hub.load_state_dict_from_url(wrong.as_uri(), check_hash=True)
    right = wrong.rename(tmp_path / f"net-{digest[:8]}.pth")
    for _ in range(2):
        state = rl.hub.load_state_dict_from_url(right.as_uri(), check_hash=True)
        assert state["w"].tolist() == [1, 1]
        right.unlink(missing_ok=True)
    assert os.listdir(tmp_path / "home" / "hub" / "checkpoints") == [right.name]
