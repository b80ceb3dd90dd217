"""The error rates of example/recipe.py for three seeds, with and without augmentation."""

import argparse
import json
import sys
from pathlib import Path

import measure
from measure import WORK, remove, report

EXAMPLE = Path(__file__).parents[1] / "example"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="With the folders train/ and test/, as AN4.")
    corpus = parser.parse_args().corpus.absolute()
    home = remove(WORK / "accuracy")
    measure.prepare()
    for seed in "01":  # The test's noises are not those of training.
        measure.run([sys.executable, EXAMPLE / "make_sounds.py", home / f"sounds{seed}", seed])
    sounds = ["--rirs", home / "sounds0/rirs", "--noises", home / "sounds0/noises"]
    augmentation = [*sounds, "--babble", corpus / "train", "--speeds", "0.9,1.1"]
    for name, flags in (("augmented", augmentation), ("plain", [])):
        for seed in "012":
            command = [sys.executable, EXAMPLE / "recipe.py", corpus / "train", corpus / "test"]
            command += [home / name, "--frames", "50", "150", "--steps", "600", "--seed", seed]
            usage = measure.run([*command, "--test-noises", home / "sounds1/noises", *flags])
            results = json.loads((home / name / f"seed-{seed}.json").read_text())
            rates = (f"{test} {r['eer']:.1%} ({r['min_dcf']:.2f})" for test, r in results.items())
            report(f"{name}, seed {seed}, {usage.seconds:.0f} s", "; ".join(rates))


if __name__ == "__main__":
    main()
