"""Delivering: the copies that workers pull, and the life of each delivery."""
