"""Checks graphkiln on whole models of many kinds. docs/development.md describes the method."""
