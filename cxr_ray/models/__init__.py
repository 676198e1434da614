"""Networks, classical models and votes."""
