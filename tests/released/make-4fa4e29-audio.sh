#!/usr/bin/env bash
# How 4fa4e29-audio.tar.gz was made, with that release installed, in an empty folder named /recipe.
set -euo pipefail

sox -R -n -r 8000 -b 16 plain.wav synth 0.6 sine 200-900 tremolo 5 90 vol 0.5
sox plain.wav lossless.flac
lame --quiet plain.wav compressed.mp3
sox -D plain.wav right.wav remix 0 1
touch -d @1700000000 ./*
printf -- '--sample-frequency=8000\n--num-mel-bins=4\n' >fbank.conf
for file in plain.wav lossless.flac compressed.mp3 right.wav; do
  name=${file%.*}
  mkdir "$name"
  echo "s-1 $file" >"$name/wav.scp"
  echo "s-1 s" >"$name/utt2spk"
  python -m egsflow make-feats --fbank-config fbank.conf --remove-silence false "$name" "$name-data"
done
tar czf ../4fa4e29-audio.tar.gz --exclude=log --exclude=.snakemake ./*
