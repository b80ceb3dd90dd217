"""The report.html of an egs directory."""
