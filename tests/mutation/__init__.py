"""Shows that each security check has a test, by removing the check."""
