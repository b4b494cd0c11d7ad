"""Stand-ins and helpers for the end-to-end tests and the demo. All of them stay on loopback."""
