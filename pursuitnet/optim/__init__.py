"""Optimisers: SOAP and per-sample SGD."""

from pursuitnet.optim.soap import Soap

__all__ = ["Soap"]
