"""Feeding a trainer."""
