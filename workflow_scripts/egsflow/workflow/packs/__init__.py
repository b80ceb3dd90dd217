"""The stage that makes a packed directory."""
