import socket

import pytest


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """No test here can reach a real mirror, by name or through a proxy."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("ASRTK_MIRROR", raising=False)
