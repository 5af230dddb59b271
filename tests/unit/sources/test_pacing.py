import pytest

from agent.sources.files.pacing import CPU_SHARE, Pacer


def waits(gap, cost, wakeups=300):
    pacer, now, cpu, result = Pacer(max_delay=0.1), 0.0, 0.0, []
    for _ in range(wakeups):
        pacer.attended(now, cpu, files=1)
        result.append(max(0.0, pacer.resume_at - now - gap))
        now, cpu = now + gap + result[-1], cpu + cost
    return result


def test_a_quiet_agent_never_waits():
    assert set(waits(gap=0.02, cost=0.002)) == {0}


def test_a_busy_one_settles_at_its_share():
    settled = waits(gap=0, cost=0.001)[-100:]
    assert sum(settled) / 100 == pytest.approx(0.001 / CPU_SHARE, rel=0.05)


def test_no_wait_passes_max_delay():
    assert max(waits(gap=0, cost=0.5)) == pytest.approx(0.1)
