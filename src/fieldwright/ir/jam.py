from fieldwright.ir.passes import can_jam, jam

__all__ = ["can_jam", "jam"]
