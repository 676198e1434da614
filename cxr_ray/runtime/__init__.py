"""Ray, processes, progress, and writes that are whole or absent."""
