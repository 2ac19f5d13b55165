"""The methods that the two papers compare themselves with."""

__all__: list[str] = []
