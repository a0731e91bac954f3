"""The public classes: those of core/, with what only the package can do for them."""
