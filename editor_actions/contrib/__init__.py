"""Support for other packages. None of them is required."""
