"""Erasing: taking off the disk what is forgotten or has expired."""
