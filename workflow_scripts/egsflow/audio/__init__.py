"""Audio: where it is listed, its samples, and copies of it.

A *wav* is what one line of wav.scp gives, in any format: a file, a part of an archive, or a pipe's
output. It is the unit of decoding. A *recording* is a speaker's part of one call or video, and may
span several wavs.
"""
