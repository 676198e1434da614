"""Networks, classical models, and the stored model."""
