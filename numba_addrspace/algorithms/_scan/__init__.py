"""Prefix scans."""
