"""Where films come from: downloads, archives, folders and tables."""
