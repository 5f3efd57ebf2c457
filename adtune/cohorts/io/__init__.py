"""Finding scans' files and reading them, in each format."""
