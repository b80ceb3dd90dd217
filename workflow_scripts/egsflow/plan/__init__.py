"""From a data directory and settings to a plan: tables in, tables out."""
