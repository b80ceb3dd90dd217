#!/usr/bin/env bash
# Installs egsflow with no extra, and goes from audio, with copies, to egs, batches and a report.
# usage: plain_install.sh <scratch folder> <version of Python> <uv's --resolution>
set -euo pipefail
clone=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$1"
cd "$1"
rm -rf env work
unset PYTHONPATH

micromamba create --yes --quiet --prefix "$PWD/env" --channel conda-forge "python=$2"
uv pip install --python env/bin/python --resolution "$3" --compile-bytecode "$clone"
export PATH=$PWD/env/bin:$PATH

mkdir work
cd work
python "$clone/example/make_audio.py" audio 8 6
python "$clone/example/make_sounds.py" sounds
for suffix in flac m4a mp3 ogg opus; do
  ffmpeg -nostdin -v error -i audio/spk00/take0.wav "audio/spk00/as-$suffix.$suffix"
done

settings=(audio=audio data=data egs_dir=egs num_repeats=20 num_heldout_utts=10)
settings+=(rirs=sounds/rirs noises=sounds/noises speeds=0.9,1.1)
snakemake --snakefile "$clone/Snakefile" --cores 2 --quiet all --config "${settings[@]}"
snakemake --snakefile "$clone/Snakefile" --report report.html --config "${settings[@]}"
grep --quiet "Snakemake Report" report.html

# The installed copy of the workflow, through the command.
egsflow get-egs --num-repeats 20 --num-heldout-utts 10 data more-egs
egsflow verify data
egsflow verify more-egs
cmp egs/egs.1.ark more-egs/egs.1.ark
egsflow pack-audio audio packed

python - <<'END'
import kaldiio
import numpy as np

import egsflow

# 53 recordings, each with four copies.
assert len(kaldiio.load_scp("data/feats.scp")) == 53 * 5
fbank = egsflow.FrontEnd("fbank", num_mel_bins=80)
augment = egsflow.Augment(speeds=(0.9, 1), rirs="sounds/rirs", noises="sounds/noises")
sources = [egsflow.CorpusSource("data", frames=(100, 200)), egsflow.ChunkSource("egs")]
for audio in ("audio", "packed"):
    sources.append(egsflow.AudioSource(audio, features=fbank, augment=augment))
for source in sources:
    batches = list(egsflow.Minibatches(source, batch_size=8))
    assert batches
    for batch in batches:
        assert batch.features.shape[-1] == 80
        assert np.isfinite(batch.features).all()
END
