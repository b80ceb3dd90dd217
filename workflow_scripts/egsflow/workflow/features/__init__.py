"""The stage that makes a data directory."""
