"""Reading the user's tables: cells, columns, ids, diagnoses and visits."""
