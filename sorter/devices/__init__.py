"""Cameras and PLC links."""
