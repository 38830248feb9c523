"""Plumbing that every layer uses. It imports none of them."""
