"""What an audit may learn of a lane."""

from agent.model import Parcel, Placement, Position, Receipt


class Witness:
    def sink_changed(self) -> None:
        """Also called for the first sink."""

    def queued(self, parcel: Parcel) -> None:
        """Before the sink sees it."""

    def placed(self, placement: Placement) -> None:
        """Kafka has acknowledged a batch. Its parcels are accepted later, if at all."""

    def refused(self, parcel: Parcel) -> None:
        """These records of a parcel in flight go to the dead letters."""

    def accepted(self, parcel: Parcel, receipt: Receipt, position: Position) -> None:
        """In the order of delivery."""

    def settled(self) -> None:
        """All that was accepted is stored, and its watermarks move before the next commit."""

    def voided(self) -> None:
        """All that was not stored will be read again."""
