"""Recognising a repeated scan, or one person under two ids."""
