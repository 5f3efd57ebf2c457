"""Search spaces: their files, their syntax, and the checks against a cohort."""
