"""Turning a raw scan into a network's input: alignment and intensity scaling."""
