"""Typer commands: parse, call the API, print."""
