# Kaldi's programs: the oracle of the tests and the baseline of the benchmarks.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - kaldi=5.5.1172=cpu*
