"""Ports on loopback for the servers that a test starts."""

import socket


def free_port():
    """Leave a port in TIME_WAIT. For a minute, the kernel then gives it only to a server that asks for it by number."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
