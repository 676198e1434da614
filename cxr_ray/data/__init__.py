"""Which films are used, with what label, and in which part of the split."""
