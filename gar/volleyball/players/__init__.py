"""Telling volleyball players from referees, coaches and spectators. Start with ``filter``."""
