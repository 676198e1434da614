"""From predictions to scores and the report."""
