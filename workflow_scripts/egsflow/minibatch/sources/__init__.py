"""The sources that come with egsflow."""
