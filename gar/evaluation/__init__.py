"""Metrics, test reports, benchmark tables and their plots."""
