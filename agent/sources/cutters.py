"""Choose the cutter for a stream's format."""

from agent.model import Position
from agent.sources.containers import ContainerCutter
from agent.sources.cutter import Cutter
from agent.sources.framed import FramedCutter
from agent.sources.rules import Rules


def make_cutter(rules: Rules, position: Position) -> Cutter:
    if rules.is_boom:
        from agent.sources.boom import BoomCutter

        return BoomCutter(rules, position)
    return ContainerCutter(rules, position) if rules.joining else FramedCutter(rules, position)
