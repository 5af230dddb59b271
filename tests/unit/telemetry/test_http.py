from agent.telemetry.http import STUCK_SECONDS, HttpServer
from agent.telemetry.snapshot import Snapshot


def answers(seconds_since_tick, is_ready):
    server = HttpServer("127.0.0.1:0", lambda: Snapshot(0), lambda: seconds_since_tick, lambda: is_ready)
    return server.routes["/healthz"]().status, server.routes["/readyz"]().status


def test_a_stuck_loop_is_unhealthy():
    assert answers(STUCK_SECONDS + 1, True)[0] == 503


def test_a_stopping_agent_is_healthy_but_not_ready():
    assert answers(0, False) == (200, 503)
