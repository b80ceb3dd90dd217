"""From an entry of wav.scp to samples. `decode` is the way in."""
