"""Making the direct connections between Ray's nodes, and losing one."""

import socket

import numpy as np
import pytest

from communication.threads import on_ranks, on_threads
from dist_engine.base.errors import WorkerLostError
from dist_engine.comm.transports import tcp


def test_a_stranger_is_turned_away_and_the_port_closes_once_the_peers_are_in():
    def work(rank, gather):
        def gather_beside_strangers(value):
            values = gather(value)
            if rank == 1 and isinstance(value, tuple):
                places.append(values[0][0])
                for greeting in (b"GET / HTTP/1.0\r\n\r\n", bytes(tcp.TOKEN_BYTES) + tcp.NUMBER.pack(1)):
                    with socket.create_connection(places[0]) as stranger:
                        stranger.sendall(greeting)
            return values

        with tcp.connect("127.0.0.1", rank, [1 - rank], gather_beside_strangers)[1 - rank] as connected:
            connected.sendall(bytes([rank]))
            return connected.recv(1)

    places = []
    assert on_ranks(2, work) == [b"\1", b"\0"]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(places[0])


def test_if_one_rank_cannot_connect_all_hear_why():
    def work(rank, gather):
        def gather_with_a_closed_port(value):
            values = gather(value)
            return [(closed, token) for _, token in values] if rank == 2 and isinstance(value, tuple) else values

        with pytest.raises(ConnectionError) as caught:
            tcp.connect("127.0.0.1", rank, [other for other in range(3) if other != rank], gather_with_a_closed_port)
        return str(caught.value)

    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        closed = bound.getsockname()
        assert set(on_ranks(3, work)) == {"rank 2 cannot connect to rank 0 at 127.0.0.1: Connection refused"}


def test_a_lost_connection_names_the_rank(monkeypatch):
    def work(group, network):
        if group.rank == 1:
            network.sockets[0].close()
            return
        with pytest.raises(WorkerLostError, match=r"the connection to rank 1 \(b\) is lost"):
            group.all_reduce(np.ones(10**6))

    monkeypatch.setattr(tcp, "GRACE_SECONDS", 0.1)
    on_threads("ab", work)
