"""The stage that makes an egs directory."""
