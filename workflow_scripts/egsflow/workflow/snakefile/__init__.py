"""What the Snakefile and its rules call. It uses only the documented language of Snakemake."""
