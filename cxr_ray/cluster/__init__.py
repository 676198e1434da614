"""Everything that knows about Ray's nodes. Each module imports ray only once it is called."""
